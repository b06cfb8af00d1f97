nodist_libmachine_la_SOURCES += src/report/unity.cc
report_files = \
	src/report/communicator.cc \
	src/report/communicator.h \
	src/report/communicators.cc \
	src/report/communicators.h \
	src/report/dump_store.cc \
	src/report/dump_store.h \
	src/report/dump_writer.cc \
	src/report/dump_writer.h \
	src/report/identity.cc \
	src/report/identity.h \
	src/report/operation_log.cc \
	src/report/operation_log.h \
	src/report/progress.h \
	src/report/recorder.cc \
	src/report/recorder.h \
	src/report/report.h \
	src/report/stats_server.cc \
	src/report/stats_server.h \
	src/report/text_form.cc \
	src/report/text_form.h \
	src/report/waits.cc \
	src/report/waits.h
