EXTRA_DIST += tests/simulation/planted-faults tests/simulation/suites.sh

# The simulated network. It stands in for libfabric, so it comes before libmachine.la.
check_LTLIBRARIES += libsimulation.la
libsimulation_la_CPPFLAGS = $(TEST_CPPFLAGS)
nodist_libsimulation_la_SOURCES = tests/simulation/fabric-unity.cc
tests_simulation_fabric_files = \
	tests/simulation/connections.cc \
	tests/simulation/dice.h \
	tests/simulation/fabric.cc \
	tests/simulation/fabric.h \
	tests/simulation/memory.h \
	tests/simulation/provider.cc \
	tests/simulation/world.cc \
	tests/simulation/world.h

check_LTLIBRARIES += libschedule.la
libschedule_la_CPPFLAGS = $(TEST_CPPFLAGS)
nodist_libschedule_la_SOURCES = tests/simulation/schedule-unity.cc
tests_simulation_schedule_files = \
	tests/simulation/flow.cc \
	tests/simulation/flow.h \
	tests/simulation/main.cc \
	tests/simulation/member.cc \
	tests/simulation/member.h \
	tests/simulation/schedule.cc \
	tests/simulation/schedule.h

check_PROGRAMS += tests/simulation/simulate
tests_simulation_simulate_SOURCES =
nodist_EXTRA_tests_simulation_simulate_SOURCES = to-link-as-c++.cc
tests_simulation_simulate_LDADD = libschedule.la libonesided.la libmessage.la $(SIMULATED_LINK_LIBS)

SIMULATED_LINK_LIBS = libsimulation.la libparcel.la liblink.la libnic.la libcoding.la libwire.la libmachine.la
