EXTRA_DIST += tests/onesided/suites.sh

tests_fault_files += tests/onesided/failure_test.cc

tests_support_files += \
	tests/onesided/rma_group.cc \
	tests/onesided/rma_group.h \
	tests/onesided/segment.cc \
	tests/onesided/segment.h

if HAVE_GTEST
check_PROGRAMS += tests/onesided/process-tests
tests_onesided_process_tests_CPPFLAGS = $(TEST_CPPFLAGS)
tests_onesided_process_tests_LDADD = libtestchild.la $(TEST_LIBS)
nodist_tests_onesided_process_tests_SOURCES = tests/onesided/unity.cc
endif

tests_onesided_files = \
	tests/onesided/contexts_test.cc \
	tests/onesided/cost_test.cc \
	tests/onesided/dead_target_test.cc \
	tests/onesided/driver_test.cc \
	tests/onesided/table_test.cc

tests_functional_mpi_files += \
	tests/onesided/fixture.cc \
	tests/onesided/fixture.h \
	tests/onesided/misuse_test.cc \
	tests/onesided/signal_test.cc \
	tests/onesided/transfer_test.cc
