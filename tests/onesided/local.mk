EXTRA_DIST += tests/onesided/suites.sh

libtestsupport_la_SOURCES += \
	tests/onesided/rma_group.cc \
	tests/onesided/rma_group.h \
	tests/onesided/segment.cc \
	tests/onesided/segment.h

if HAVE_GTEST
check_PROGRAMS += tests/onesided/process-tests
tests_onesided_process_tests_CPPFLAGS = $(TEST_CPPFLAGS)
tests_onesided_process_tests_LDADD = libtestchild.la $(TEST_LIBS)
tests_onesided_process_tests_SOURCES = \
	tests/onesided/contexts_test.cc \
	tests/onesided/cost_test.cc \
	tests/onesided/dead_target_test.cc \
	tests/onesided/driver_test.cc \
	tests/onesided/table_test.cc
tests_fault_fault_tests_SOURCES += tests/onesided/failure_test.cc

if HAVE_MPI
tests_functional_mpi_tests_SOURCES += \
	tests/onesided/fixture.cc \
	tests/onesided/fixture.h \
	tests/onesided/misuse_test.cc \
	tests/onesided/signal_test.cc \
	tests/onesided/transfer_test.cc
endif
endif
