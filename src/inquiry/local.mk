noinst_LTLIBRARIES += libinquiry.la
nodist_libinquiry_la_SOURCES = src/inquiry/unity.cc
inquiry_files = \
	src/inquiry/disagreements.cc \
	src/inquiry/early_ends.cc \
	src/inquiry/early_ends.h \
	src/inquiry/finding.cc \
	src/inquiry/finding.h \
	src/inquiry/groups.cc \
	src/inquiry/groups.h \
	src/inquiry/habits.cc \
	src/inquiry/habits.h \
	src/inquiry/holdups.cc \
	src/inquiry/holdups.h \
	src/inquiry/judge.h \
	src/inquiry/neighbours.cc \
	src/inquiry/neighbours.h \
	src/inquiry/query.cc \
	src/inquiry/query.h \
	src/inquiry/query_server.cc \
	src/inquiry/query_server.h \
	src/inquiry/query_stream.cc \
	src/inquiry/query_stream.h \
	src/inquiry/slow_ranks.cc \
	src/inquiry/stalls.cc \
	src/inquiry/watch.cc \
	src/inquiry/watch.h
