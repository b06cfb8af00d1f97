noinst_LTLIBRARIES += libwire.la
nodist_libwire_la_SOURCES = src/wire/unity.cc
wire_files = \
	src/wire/agreement.cc \
	src/wire/agreement.h \
	src/wire/completion_data.h \
	src/wire/format.h \
	src/wire/frame.h \
	src/wire/handle.cc \
	src/wire/handle.h \
	src/wire/notes.h \
	src/wire/onesided_records.h \
	src/wire/parcel_records.h \
	src/wire/records.h
