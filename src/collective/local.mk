noinst_LTLIBRARIES += libcollective.la
nodist_libcollective_la_SOURCES = src/collective/unity.cc
collective_files = \
	src/collective/class_memory.cc \
	src/collective/class_memory.h \
	src/collective/lanes.h \
	src/collective/mailbox.cc \
	src/collective/mailbox.h \
	src/collective/mesh.h \
	src/collective/reduce.cc \
	src/collective/reduce.h \
	src/collective/reducer.cc \
	src/collective/reducer.h \
	src/collective/schedule.cc \
	src/collective/schedule.h
