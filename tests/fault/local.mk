EXTRA_DIST += tests/fault/suites.sh

if HAVE_GTEST
check_PROGRAMS += tests/fault/fault-tests
tests_fault_fault_tests_CPPFLAGS = $(TEST_CPPFLAGS)
tests_fault_fault_tests_LDADD = libtestchild.la $(TEST_LIBS)
nodist_tests_fault_fault_tests_SOURCES = tests/fault/unity.cc

check_LTLIBRARIES += libfake-nccl-old.la libfake-nccl-new.la libfake-nccl-static.la
libfake_nccl_old_la_SOURCES = tests/fault/fake_nccl.cc
libfake_nccl_old_la_LDFLAGS = -module -avoid-version -rpath /nowhere
libfake_nccl_new_la_SOURCES = tests/fault/fake_nccl.cc
libfake_nccl_new_la_CPPFLAGS = -DCAN_ENCRYPT
libfake_nccl_new_la_LDFLAGS = $(libfake_nccl_old_la_LDFLAGS)
libfake_nccl_static_la_SOURCES = tests/fault/fake_nccl.cc
libfake_nccl_static_la_CPPFLAGS = -DCAN_ENCRYPT -DHIDES_SYMBOLS
libfake_nccl_static_la_LDFLAGS = $(libfake_nccl_old_la_LDFLAGS)
endif

tests_fault_files = \
	tests/fault/addresses_test.cc \
	tests/fault/crowd.h \
	tests/fault/dead_nic_test.cc \
	tests/fault/dead_peer_test.cc \
	tests/fault/failover_test.cc \
	tests/fault/fault.cc \
	tests/fault/fault.h \
	tests/fault/kill_test.cc \
	tests/fault/misconfigured_test.cc \
	tests/fault/neighbours_test.cc \
	tests/fault/network.cc \
	tests/fault/network.h \
	tests/fault/one_subnet_test.cc \
	tests/fault/one_trip_test.cc \
	tests/fault/ports_test.cc \
	tests/fault/privacy_test.cc \
	tests/fault/resources_test.cc \
	tests/fault/round_trips.h \
	tests/fault/scale_test.cc \
	tests/fault/schedule_test.cc \
	tests/fault/seeded.h \
	tests/fault/shaped_rails.cc \
	tests/fault/silent_peer_test.cc \
	tests/fault/standby_test.cc \
	tests/fault/strangers_test.cc \
	tests/fault/teardown_test.cc \
	tests/fault/threads_test.cc
