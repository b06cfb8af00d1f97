nodist_libmachine_la_SOURCES += src/base/unity.cc
base_files = \
	src/base/log.cc \
	src/base/log.h \
	src/base/pages.h \
	src/base/pool.h \
	src/base/polite_mutex.h \
	src/base/list.h \
	src/base/clock.h \
	src/base/cold_copy.h \
	src/base/random.h \
	src/base/rounding.h \
	src/base/scratch.h \
	src/base/settings.cc \
	src/base/settings.h \
	src/base/settings_filter.cc \
	src/base/settings_filter.h \
	src/base/settings_survey.cc \
	src/base/settings_table.h \
	src/base/settings_values.cc \
	src/base/settings_values.h \
	src/base/statistics.h \
	src/base/status.h \
	src/base/text.cc \
	src/base/text.h
