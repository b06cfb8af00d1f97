EXTRA_DIST += tests/networks/suites.sh

if HAVE_GTEST
check_PROGRAMS += tests/networks/network-tests
tests_networks_network_tests_CPPFLAGS = $(TEST_CPPFLAGS)
tests_networks_network_tests_LDADD = libtestchild.la $(TEST_LIBS)
nodist_tests_networks_network_tests_SOURCES = tests/networks/unity.cc
endif

tests_networks_files = \
	tests/networks/capacity.cc \
	tests/networks/capacity.h \
	tests/networks/drawing.cc \
	tests/networks/drawing.h \
	tests/networks/judge.cc \
	tests/networks/judge.h \
	tests/networks/network_test.cc \
	tests/networks/rank.cc \
	tests/networks/rank.h \
	tests/networks/transfer.cc \
	tests/networks/transfer.h \
	tests/networks/wiring.cc \
	tests/networks/wiring.h
