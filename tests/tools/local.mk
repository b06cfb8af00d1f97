EXTRA_DIST += \
	tests/tools/alerts-test.yml \
	tests/tools/bench \
	tests/tools/cabling \
	tests/tools/check \
	tests/tools/cluster \
	tests/tools/common.sh \
	tests/tools/install \
	tests/tools/limits \
	tests/tools/loading \
	tests/tools/monitoring \
	tests/tools/preempted.py \
	tests/tools/recorder \
	tests/tools/ring-dumps.awk \
	tests/tools/run \
	tests/tools/settings \
	tests/tools/stats \
	tests/tools/stored \
	tests/tools/suites.sh \
	tests/tools/two-ranks.sh \
	tests/tools/usage \
	tests/tools/why \
	tests/tools/why-jobs

check_PROGRAMS += tests/tools/fake-job tests/tools/ring-job tests/tools/table-name
tests_tools_fake_job_SOURCES = tests/tools/fake_job.cc
tests_tools_fake_job_LDADD = libmachine.la
nodist_tests_tools_ring_job_SOURCES = tests/tools/ring-unity.cc
tests_tools_ring_files = \
	tests/tools/ring_job.cc \
	src/tools/loaded_plugin.cc \
	src/tools/output.cc \
	src/tools/timed_socket.cc
tests_tools_ring_job_LDADD = libnettable.la libmachine.la
tests_tools_table_name_SOURCES = tests/tools/table_name.cc
tests_tools_table_name_LDADD = libnettable.la libmachine.la

if HAVE_GTEST
check_PROGRAMS += tests/tools/wire-tests
tests_tools_wire_tests_CPPFLAGS = $(TEST_CPPFLAGS)
tests_tools_wire_tests_LDADD = libtestchild.la $(TEST_LIBS)
tests_tools_wire_tests_SOURCES = tests/tools/wire_test.cc
endif

check_LTLIBRARIES += libfaulty-plugin.la
libfaulty_plugin_la_SOURCES = tests/tools/faulty_plugin.cc
libfaulty_plugin_la_LDFLAGS = -module -avoid-version -rpath /nowhere
libfaulty_plugin_la_LIBADD = -ldl

check_LTLIBRARIES += librude-fabric.la
librude_fabric_la_SOURCES = tests/tools/rude_fabric.cc
librude_fabric_la_LDFLAGS = -module -avoid-version -rpath /nowhere
librude_fabric_la_LIBADD = $(FABRIC_LIBS)
