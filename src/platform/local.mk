nodist_libmachine_la_SOURCES += src/platform/unity.cc
platform_files = \
	src/platform/all_reduce_model.cc \
	src/platform/all_reduce_model.h \
	src/platform/defaults.cc \
	src/platform/defaults.h \
	src/platform/grouping.cc \
	src/platform/grouping.h \
	src/platform/nccl_values.cc \
	src/platform/nccl_values.h \
	src/platform/nccl_xml.cc \
	src/platform/nccl_xml.h \
	src/platform/pasted_text.cc \
	src/platform/pasted_text.h \
	src/platform/path_class.cc \
	src/platform/path_class.h \
	src/platform/profile.cc \
	src/platform/profile.h \
	src/platform/profile_parser.cc \
	src/platform/protocols.cc \
	src/platform/protocols.h \
	src/platform/saved_tuning.cc \
	src/platform/saved_tuning.h \
	src/platform/topology.cc \
	src/platform/topology.h \
	src/platform/tunables.cc \
	src/platform/tunables.h
