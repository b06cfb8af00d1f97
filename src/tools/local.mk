# Programs list libmachine.la after this library.
noinst_LTLIBRARIES += libnettable.la
nodist_libnettable_la_SOURCES = src/tools/table-unity.cc
tools_table_files = \
	src/tools/net_table.cc \
	src/tools/net_table.h \
	src/tools/net_table_log.cc \
	src/tools/net_table_log.h \
	src/tools/rma_comm.cc \
	src/tools/rma_comm.h
libnettable_la_LIBADD = -ldl

# Hosts with a rate and a delay between them, for the benchmarks and the tests.
# Programs list libmachine.la after it.
noinst_LTLIBRARIES += libemulatedwire.la
nodist_libemulatedwire_la_SOURCES = src/tools/wire/unity.cc
tools_wire_files = \
	src/tools/wire/check.cc \
	src/tools/wire/check.h \
	src/tools/wire/host.cc \
	src/tools/wire/host.h \
	src/tools/wire/port.cc \
	src/tools/wire/port.h \
	src/tools/wire/relay.cc \
	src/tools/wire/relay.h \
	src/tools/wire/shape.cc \
	src/tools/wire/shape.h \
	src/tools/wire/wire.cc \
	src/tools/wire/wire.h

# What `weft` and `weft-nccl-bench` share: the command line, and how processes on several hosts meet.
noinst_LTLIBRARIES += libcommand.la
# It holds CLI11, which is slow to compile.
libcommand_la_SOURCES = src/tools/parser.cc
nodist_libcommand_la_SOURCES = src/tools/command-unity.cc
tools_command_files = \
	src/tools/command.cc \
	src/tools/command.h \
	src/tools/installation.cc \
	src/tools/installation.h \
	src/tools/launcher.cc \
	src/tools/launcher.h \
	src/tools/output.cc \
	src/tools/output.h \
	src/tools/parser.h \
	src/tools/team/fork.cc \
	src/tools/team/fork.h \
	src/tools/team/meet.cc \
	src/tools/team/meet.h \
	src/tools/team/team.cc \
	src/tools/team/team.h \
	src/tools/timed_socket.cc \
	src/tools/timed_socket.h

bin_PROGRAMS += weft
# It holds nlohmann-json, which is slow to compile.
weft_SOURCES = src/tools/json.cc
weft_LDADD = libcommand.la libinquiry.la libemulatedwire.la libnettable.la libmachine.la $(EVENT_LIBS)

nodist_weft_SOURCES = src/tools/unity.cc
tools_files = \
	src/tools/config.cc \
	src/tools/config_survey.cc \
	src/tools/config_survey.h \
	src/tools/dump_files.cc \
	src/tools/dump_files.h \
	src/tools/env.cc \
	src/tools/json.h \
	src/tools/loaded_plugin.cc \
	src/tools/loaded_plugin.h \
	src/tools/main.cc \
	src/tools/probe.cc \
	src/tools/probe_survey.cc \
	src/tools/probe_survey.h \
	src/tools/run.cc \
	src/tools/run_settings.cc \
	src/tools/run_settings.h \
	src/tools/topo.cc \
	src/tools/trace.cc \
	src/tools/tensors.h \
	src/tools/traffic.cc \
	src/tools/traffic.h

nodist_weft_SOURCES += src/tools/bench/unity.cc
tools_bench_files = \
	src/tools/bench/bench.cc \
	src/tools/bench/put_traffic.cc \
	src/tools/bench/put_traffic.h \
	src/tools/bench/report.cc \
	src/tools/bench/report.h \
	src/tools/bench/trials.cc \
	src/tools/bench/trials.h

nodist_weft_SOURCES += src/tools/check/unity.cc
tools_check_files = \
	src/tools/check/cabling.cc \
	src/tools/check/cabling.h \
	src/tools/check/check.cc \
	src/tools/check/findings.cc \
	src/tools/check/findings.h \
	src/tools/check/nics.cc \
	src/tools/check/nics.h \
	src/tools/check/reach.cc \
	src/tools/check/reach.h \
	src/tools/check/report.cc \
	src/tools/check/report.h \
	src/tools/check/rounds.cc \
	src/tools/check/rounds.h \
	src/tools/check/survey.cc \
	src/tools/check/survey.h

nodist_weft_SOURCES += src/tools/stats/unity.cc
tools_stats_files = \
	src/tools/stats/jobs.cc \
	src/tools/stats/jobs.h \
	src/tools/stats/listen.cc \
	src/tools/stats/listen.h \
	src/tools/stats/metrics.cc \
	src/tools/stats/metrics.h \
	src/tools/stats/stats.cc

nodist_weft_SOURCES += src/tools/why/unity.cc
tools_why_files = \
	src/tools/why/findings.cc \
	src/tools/why/findings.h \
	src/tools/why/job.cc \
	src/tools/why/job.h \
	src/tools/why/rails.cc \
	src/tools/why/report.cc \
	src/tools/why/report.h \
	src/tools/why/running_job.cc \
	src/tools/why/running_job.h \
	src/tools/why/silence.cc \
	src/tools/why/twins.cc \
	src/tools/why/twins.h \
	src/tools/why/waits.cc \
	src/tools/why/why.cc
