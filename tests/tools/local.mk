EXTRA_DIST += \
	tests/tools/bench \
	tests/tools/check \
	tests/tools/cluster \
	tests/tools/common.sh \
	tests/tools/install \
	tests/tools/loading \
	tests/tools/preempted.py \
	tests/tools/run \
	tests/tools/settings \
	tests/tools/stats \
	tests/tools/suites.sh \
	tests/tools/usage

check_PROGRAMS += tests/tools/fake-job tests/tools/table-name
tests_tools_fake_job_SOURCES = tests/tools/fake_job.cc
tests_tools_fake_job_LDADD = libmachine.la
tests_tools_table_name_SOURCES = tests/tools/table_name.cc
tests_tools_table_name_LDADD = libnettable.la libmachine.la

check_LTLIBRARIES += libfaulty-plugin.la
libfaulty_plugin_la_SOURCES = tests/tools/faulty_plugin.cc
libfaulty_plugin_la_LDFLAGS = -module -avoid-version -rpath /nowhere
libfaulty_plugin_la_LIBADD = -ldl

check_LTLIBRARIES += librude-fabric.la
librude_fabric_la_SOURCES = tests/tools/rude_fabric.cc
librude_fabric_la_LDFLAGS = -module -avoid-version -rpath /nowhere
librude_fabric_la_LIBADD = $(FABRIC_LIBS)
