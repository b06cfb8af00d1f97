noinst_LTLIBRARIES += libonesided.la
nodist_libonesided_la_SOURCES = src/onesided/unity.cc
onesided_files = \
	src/onesided/channel.cc \
	src/onesided/channel.h \
	src/onesided/channels.cc \
	src/onesided/channels.h \
	src/onesided/directory.cc \
	src/onesided/directory.h \
	src/onesided/gpu_work.h \
	src/onesided/group.cc \
	src/onesided/group.h \
	src/onesided/group_state.h \
	src/onesided/initiator.cc \
	src/onesided/initiator.h \
	src/onesided/operation.h \
	src/onesided/partner.h \
	src/onesided/put_writer.cc \
	src/onesided/put_writer.h \
	src/onesided/segments.h \
	src/onesided/target.cc \
	src/onesided/target.h
