noinst_LTLIBRARIES += liblink.la
nodist_liblink_la_SOURCES = src/link/unity.cc
link_files = \
	src/link/batching.h \
	src/link/chunk.h \
	src/link/inbox.h \
	src/link/link.cc \
	src/link/link.h \
	src/link/link_budget.h \
	src/link/link_health.cc \
	src/link/link_health.h \
	src/link/links.cc \
	src/link/links.h \
	src/link/liveness.cc \
	src/link/liveness.h \
	src/link/outbox.cc \
	src/link/outbox.h \
	src/link/peer.cc \
	src/link/peer.h \
	src/link/peers.cc \
	src/link/peers.h \
	src/link/record_stream.cc \
	src/link/record_stream.h \
	src/link/scheduler.cc \
	src/link/scheduler.h \
	src/link/tcp_acks.h
