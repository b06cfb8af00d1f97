EXTRA_DIST += tests/collective/suites.sh

if HAVE_GTEST
check_PROGRAMS += tests/collective/collective-tests
tests_collective_collective_tests_CPPFLAGS = $(TEST_CPPFLAGS)
tests_collective_collective_tests_LDADD = libcollective.la libtestchild.la $(TEST_LIBS)
nodist_tests_collective_collective_tests_SOURCES = tests/collective/unity.cc
endif

tests_collective_files = \
	tests/collective/arithmetic_test.cc \
	tests/collective/collnet_test.cc \
	tests/collective/driver.cc \
	tests/collective/driver.h \
	tests/collective/model_test.cc \
	tests/collective/reducer_test.cc \
	tests/collective/tuner_test.cc \
	tests/collective/tuning_test.cc
