EXTRA_DIST += tests/functional/mpi-run tests/functional/structure tests/functional/suites.sh

if HAVE_GTEST
check_PROGRAMS += tests/functional/process-tests
tests_functional_process_tests_CPPFLAGS = $(TEST_CPPFLAGS)
tests_functional_process_tests_LDADD = libtestchild.la $(TEST_LIBS)
nodist_tests_functional_process_tests_SOURCES = tests/functional/process-unity.cc

if HAVE_MPI
check_PROGRAMS += tests/functional/mpi-tests
tests_functional_mpi_tests_CPPFLAGS = $(TEST_CPPFLAGS) $(MPI_CFLAGS) -DOMPI_SKIP_MPICXX
tests_functional_mpi_tests_LDADD = $(TEST_LIBS) $(MPI_LIBS)
nodist_tests_functional_mpi_tests_SOURCES = tests/functional/mpi-unity.cc
endif
endif

tests_functional_process_files = \
	tests/functional/bad_input_test.cc \
	tests/functional/guest_test.cc \
	tests/functional/tcp_ack_test.cc

tests_functional_mpi_files = \
	tests/functional/connection_test.cc \
	tests/functional/rails_test.cc \
	tests/functional/ranks.cc \
	tests/functional/ranks.h \
	tests/functional/ring_test.cc \
	tests/functional/sharing_test.cc \
	tests/functional/transfer_test.cc
