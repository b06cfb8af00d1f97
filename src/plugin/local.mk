# The tables name their functions alike, so each is compiled alone.
libnccl_net_weft_la_SOURCES += \
	src/plugin/collnet.cc \
	src/plugin/nccl_library.cc \
	src/plugin/nccl_library.h \
	src/plugin/net.cc \
	src/plugin/profiler.cc \
	src/plugin/rma.cc \
	src/plugin/tuner.cc

nodist_libnccl_net_weft_la_SOURCES += src/plugin/unity.cc
plugin_files = \
	src/plugin/collnet_group.cc \
	src/plugin/collnet_group.h \
	src/plugin/communicator.cc \
	src/plugin/communicator.h \
	src/plugin/device_mesh.cc \
	src/plugin/device_mesh.h \
	src/plugin/encryption.cc \
	src/plugin/encryption.h \
	src/plugin/environment.cc \
	src/plugin/environment.h \
	src/plugin/guard.cc \
	src/plugin/guard.h \
	src/plugin/kernel_times.cc \
	src/plugin/kernel_times.h \
	src/plugin/lifetime.cc \
	src/plugin/lifetime.h \
	src/plugin/memory.cc \
	src/plugin/memory.h \
	src/plugin/profiler_life.cc \
	src/plugin/profiler_life.h \
	src/plugin/properties.h \
	src/plugin/shared_calls.cc \
	src/plugin/shared_calls.h \
	src/plugin/startup.cc \
	src/plugin/startup.h
libnccl_net_weft_la_LIBADD = libcollective.la libonesided.la libmessage.la libinquiry.la $(LINK_LIBS)
libnccl_net_weft_la_LDFLAGS = -module -avoid-version -shared -Wl,--gc-sections \
	-Wl,--version-script=$(srcdir)/src/plugin/exports.map
if LTO
# The objects hold machine code too, so the tests can link them without optimising again.
# Pairs of pointers, as in a list, take more instructions to store as a vector than one by one.
$(foreach layer,wire nic link message device plugin,src/$(layer)/%.lo): \
	AM_CXXFLAGS += -flto -ffat-lto-objects -fno-tree-slp-vectorize
libnccl_net_weft_la_LDFLAGS += -flto=auto
AM_LDFLAGS = -fno-lto
endif
EXTRA_libnccl_net_weft_la_DEPENDENCIES = src/plugin/exports.map
EXTRA_DIST += src/plugin/exports.map
