noinst_LTLIBRARIES += libonesided.la
nodist_libonesided_la_SOURCES = src/onesided/unity.cc
onesided_files = \
	src/onesided/channel.cc \
	src/onesided/channel.h \
	src/onesided/channels.cc \
	src/onesided/channels.h \
	src/onesided/group.cc \
	src/onesided/group.h \
	src/onesided/operation.h \
	src/onesided/segments.h
