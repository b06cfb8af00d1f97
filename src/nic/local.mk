noinst_LTLIBRARIES += libnic.la
nodist_libnic_la_SOURCES = src/nic/unity.cc
nic_files = \
	src/nic/batch_queue.h \
	src/nic/connected_endpoint.cc \
	src/nic/connected_endpoint.h \
	src/nic/copier.cc \
	src/nic/copier.h \
	src/nic/delayed_acks.h \
	src/nic/endpoint.cc \
	src/nic/endpoint.h \
	src/nic/flusher.cc \
	src/nic/flusher.h \
	src/nic/lane.cc \
	src/nic/lane.h \
	src/nic/op.h \
	src/nic/op_table.h \
	src/nic/rail.cc \
	src/nic/rail.h \
	src/nic/rails.cc \
	src/nic/rails.h \
	src/nic/region.cc \
	src/nic/region.h \
	src/nic/region_cache.h \
	src/nic/shared_endpoint.cc \
	src/nic/shared_endpoint.h \
	src/nic/tuning.cc \
	src/nic/tuning.h \
	src/nic/wakeup.h \
	src/nic/worker.cc \
	src/nic/worker.h
