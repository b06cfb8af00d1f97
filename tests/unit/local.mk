EXTRA_DIST += tests/unit/suites.sh

# Each links its own layer and those before it, and so shows that it needs no later one.
if HAVE_GTEST
check_PROGRAMS += tests/unit/wire-tests tests/unit/coding-tests \
	tests/unit/link-tests tests/unit/message-tests
UNIT_LIBS = -lgtest_main $(GTEST_LIBS)

tests_unit_wire_tests_SOURCES = tests/unit/wire_test.cc
tests_unit_wire_tests_CPPFLAGS = $(TEST_CPPFLAGS)
tests_unit_wire_tests_LDADD = libwire.la libmachine.la $(UNIT_LIBS)

tests_unit_coding_tests_SOURCES = tests/unit/coding_test.cc
tests_unit_coding_tests_CPPFLAGS = $(TEST_CPPFLAGS)
tests_unit_coding_tests_LDADD = libcoding.la libmachine.la $(UNIT_LIBS)

tests_unit_link_tests_SOURCES = tests/unit/link_test.cc tests/unit/pace_ceiling_test.cc
tests_unit_link_tests_CPPFLAGS = $(TEST_CPPFLAGS)
tests_unit_link_tests_LDADD = $(SIMULATED_LINK_LIBS) $(UNIT_LIBS)

tests_unit_message_tests_SOURCES = tests/unit/message_test.cc
tests_unit_message_tests_CPPFLAGS = $(TEST_CPPFLAGS)
tests_unit_message_tests_LDADD = libmessage.la $(SIMULATED_LINK_LIBS) $(UNIT_LIBS)
endif
