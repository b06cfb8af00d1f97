# The simulation links its own libfabric in place of this file.
libmachine_la_SOURCES += src/fabric/library.cc
nodist_libmachine_la_SOURCES += src/fabric/unity.cc
fabric_files = \
	src/fabric/cache_monitor.cc \
	src/fabric/cache_monitor.h \
	src/fabric/compat.h \
	src/fabric/discovery.cc \
	src/fabric/discovery.h \
	src/fabric/domain.cc \
	src/fabric/domain.h \
	src/fabric/fallback.cc \
	src/fabric/fallback.h \
	src/fabric/gpudirect.cc \
	src/fabric/gpudirect.h \
	src/fabric/inventory.cc \
	src/fabric/inventory.h \
	src/fabric/library.h \
	src/fabric/nic.h \
	src/fabric/owned.cc \
	src/fabric/owned.h \
	src/fabric/quirks.cc \
	src/fabric/quirks.h \
	src/fabric/selection.cc \
	src/fabric/selection.h \
	src/fabric/sockets.cc \
	src/fabric/sockets.h \
	src/fabric/stream_endpoint.cc \
	src/fabric/stream_endpoint.h \
	src/fabric/stream_listeners.cc \
	src/fabric/stream_listeners.h \
	src/fabric/trial.cc \
	src/fabric/trial.h \
	src/fabric/variables.cc \
	src/fabric/variables.h
