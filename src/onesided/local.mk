noinst_LTLIBRARIES += libonesided.la
libonesided_la_SOURCES = \
	src/onesided/channel.cc \
	src/onesided/channel.h \
	src/onesided/channels.cc \
	src/onesided/channels.h \
	src/onesided/group.cc \
	src/onesided/group.h \
	src/onesided/operation.h \
	src/onesided/segments.h
