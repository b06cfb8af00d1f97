noinst_LTLIBRARIES += libcoding.la
nodist_libcoding_la_SOURCES = src/coding/unity.cc
coding_files = \
	src/coding/cipher.cc \
	src/coding/cipher.h \
	src/coding/codec.cc \
	src/coding/codec.h \
	src/coding/escapes.h \
	src/coding/plan.cc \
	src/coding/plan.h \
	src/coding/planes.cc \
	src/coding/planes.h
