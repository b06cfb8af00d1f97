noinst_LTLIBRARIES += libparcel.la
nodist_libparcel_la_SOURCES = src/parcel/unity.cc
parcel_files = \
	src/parcel/area.h \
	src/parcel/compression.cc \
	src/parcel/compression.h \
	src/parcel/copies.cc \
	src/parcel/copies.h \
	src/parcel/credit.cc \
	src/parcel/credit.h \
	src/parcel/pace_ceiling.h \
	src/parcel/parcel_receiver.cc \
	src/parcel/parcel_receiver.h \
	src/parcel/parcel_sender.cc \
	src/parcel/parcel_sender.h \
	src/parcel/parcels.cc \
	src/parcel/parcels.h
