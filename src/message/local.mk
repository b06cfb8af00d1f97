noinst_LTLIBRARIES += libmessage.la
nodist_libmessage_la_SOURCES = src/message/unity.cc
message_files = \
	src/message/carriers.h \
	src/message/connection.cc \
	src/message/connection.h \
	src/message/connections.cc \
	src/message/connections.h \
	src/message/early_budget.h \
	src/message/listeners.h \
	src/message/pools.h \
	src/message/progress.cc \
	src/message/progress.h \
	src/message/receiver.cc \
	src/message/receiver.h \
	src/message/request.h \
	src/message/sender.cc \
	src/message/sender.h \
	src/message/tagged_carrier.cc \
	src/message/write_carrier.cc
