# -rpath makes libtool build a shared object, though this one is never installed.
check_LTLIBRARIES += libweft-shim.la
libweft_shim_la_LDFLAGS = -module -avoid-version -rpath /nowhere
libweft_shim_la_LIBADD = $(FABRIC_LIBS) -ldl
nodist_libweft_shim_la_SOURCES = tests/shim/unity.cc
tests_shim_files = \
	src/base/text.cc \
	tests/shim/cable.cc \
	tests/shim/cable.h \
	tests/shim/calls.cc \
	tests/shim/connections.cc \
	tests/shim/device_memory.cc \
	tests/shim/device_memory.h \
	tests/shim/domain.cc \
	tests/shim/endpoint.cc \
	tests/shim/entry.cc \
	tests/shim/faults.cc \
	tests/shim/faults.h \
	tests/shim/initiator.cc \
	tests/shim/initiator.h \
	tests/shim/nic.cc \
	tests/shim/objects.h \
	tests/shim/offers.cc \
	tests/shim/offers.h \
	tests/shim/passage.cc \
	tests/shim/profile.cc \
	tests/shim/profile.h \
	tests/shim/queue.cc \
	tests/shim/real.cc \
	tests/shim/real.h \
	tests/shim/region.cc \
	tests/shim/rules.cc \
	tests/shim/rules.h \
	tests/shim/settings.cc \
	tests/shim/settings.h \
	tests/shim/shim.h \
	tests/shim/target.cc \
	tests/shim/target.h \
	tests/shim/wire.h

if HAVE_GTEST
check_PROGRAMS += tests/shim/self-tests
tests_shim_self_tests_CPPFLAGS = $(TEST_CPPFLAGS)
tests_shim_self_tests_LDADD = $(FABRIC_LIBS) $(GTEST_LIBS) -lgtest_main
tests_shim_self_tests_SOURCES = tests/shim/connections_test.cc tests/shim/self_test.cc

check_PROGRAMS += tests/shim/provider-tests
tests_shim_provider_tests_CPPFLAGS = $(TEST_CPPFLAGS)
tests_shim_provider_tests_LDADD = libtestchild.la $(TEST_LIBS)
nodist_tests_shim_provider_tests_SOURCES = tests/shim/provider-unity.cc
endif

EXTRA_DIST += tests/shim/README.md tests/shim/suites.sh
EXTRA_DIST += scripts/soft-roce scripts/soft-roce-init

tests_shim_provider_files = \
	tests/shim/hazards_test.cc \
	tests/shim/providers_test.cc
