noinst_LTLIBRARIES += libsideband.la
nodist_libsideband_la_SOURCES = src/sideband/unity.cc
sideband_files = \
	src/sideband/listener.cc \
	src/sideband/listener.h \
	src/sideband/privacy.cc \
	src/sideband/privacy.h \
	src/sideband/server.cc \
	src/sideband/server.h \
	src/sideband/sideband.h \
	src/sideband/socket.cc \
	src/sideband/socket.h \
	src/sideband/tcp_sideband.cc \
	src/sideband/tcp_sideband.h
