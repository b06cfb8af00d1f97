EXTRA_DIST += \
	tests/profiler/ask.py \
	tests/profiler/hosts \
	tests/profiler/jobs.sh \
	tests/profiler/seeded \
	tests/profiler/suites.sh \
	tests/profiler/views

check_LTLIBRARIES += libncclcalls.la
libncclcalls_la_CPPFLAGS = $(TEST_CPPFLAGS)
nodist_libncclcalls_la_SOURCES = tests/profiler/unity.cc
tests_profiler_files = \
	tests/profiler/nccl.cc \
	tests/profiler/nccl.h \
	tests/profiler/plan.cc \
	tests/profiler/plan.h \
	src/tools/loaded_plugin.cc \
	src/tools/output.cc \
	src/tools/timed_socket.cc

check_PROGRAMS += tests/profiler/profiled-job tests/profiler/profiler-costs
tests_profiler_profiled_job_CPPFLAGS = $(TEST_CPPFLAGS)
tests_profiler_profiled_job_SOURCES = tests/profiler/job.cc
tests_profiler_profiled_job_LDADD = libncclcalls.la libnettable.la libmachine.la
tests_profiler_profiler_costs_CPPFLAGS = $(TEST_CPPFLAGS)
tests_profiler_profiler_costs_SOURCES = tests/profiler/costs.cc
tests_profiler_profiler_costs_LDADD = libncclcalls.la libinquiry.la libnettable.la libmachine.la

if HAVE_GTEST
check_PROGRAMS += tests/profiler/table-tests
tests_profiler_table_tests_CPPFLAGS = $(TEST_CPPFLAGS)
tests_profiler_table_tests_SOURCES = tests/profiler/early_ends_test.cc tests/profiler/tables_test.cc
tests_profiler_table_tests_LDADD = libncclcalls.la libinquiry.la -lgtest_main $(TEST_LIBS)
tests_profiler_table_tests_LDFLAGS = $(AM_LDFLAGS) -Wl,--export-dynamic-symbol=ncclGetVersion
endif
