noinst_LTLIBRARIES += liblink.la
nodist_liblink_la_SOURCES = src/link/unity.cc
link_files = \
	src/link/batching.h \
	src/link/bulk_links.cc \
	src/link/bulk_links.h \
	src/link/chunk.h \
	src/link/early_memory.h \
	src/link/flow_search.cc \
	src/link/flow_search.h \
	src/link/inbox.h \
	src/link/ledger.h \
	src/link/link.cc \
	src/link/link.h \
	src/link/link_budget.h \
	src/link/link_health.cc \
	src/link/link_health.h \
	src/link/links.cc \
	src/link/links.h \
	src/link/liveness.cc \
	src/link/liveness.h \
	src/link/memory_budget.h \
	src/link/outbox.cc \
	src/link/outbox.h \
	src/link/path.h \
	src/link/path_choice.cc \
	src/link/path_choice.h \
	src/link/path_estimate.cc \
	src/link/path_estimate.h \
	src/link/peer.cc \
	src/link/peer.h \
	src/link/peers.cc \
	src/link/peers.h \
	src/link/probe.h \
	src/link/record_stream.cc \
	src/link/record_stream.h \
	src/link/resources.h \
	src/link/scheduler.cc \
	src/link/scheduler.h
