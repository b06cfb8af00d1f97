# Programs list libmachine.la after this library.
noinst_LTLIBRARIES += libnettable.la
libnettable_la_SOURCES = \
	src/tools/net_table.cc \
	src/tools/net_table.h \
	src/tools/net_table_log.cc \
	src/tools/net_table_log.h \
	src/tools/rma_comm.cc \
	src/tools/rma_comm.h
libnettable_la_LIBADD = -ldl

bin_PROGRAMS += weft
weft_SOURCES = \
	src/tools/bench.cc \
	src/tools/bench_report.cc \
	src/tools/bench_report.h \
	src/tools/bench_trials.cc \
	src/tools/bench_trials.h \
	src/tools/check.cc \
	src/tools/check_cabling.cc \
	src/tools/check_cabling.h \
	src/tools/check_findings.cc \
	src/tools/check_findings.h \
	src/tools/check_nics.cc \
	src/tools/check_nics.h \
	src/tools/check_reach.cc \
	src/tools/check_reach.h \
	src/tools/check_report.cc \
	src/tools/check_report.h \
	src/tools/check_rounds.cc \
	src/tools/check_rounds.h \
	src/tools/check_survey.cc \
	src/tools/check_survey.h \
	src/tools/command.cc \
	src/tools/command.h \
	src/tools/config.cc \
	src/tools/config_survey.cc \
	src/tools/config_survey.h \
	src/tools/dump_files.cc \
	src/tools/dump_files.h \
	src/tools/env.cc \
	src/tools/json.cc \
	src/tools/json.h \
	src/tools/launcher.cc \
	src/tools/launcher.h \
	src/tools/loaded_plugin.cc \
	src/tools/loaded_plugin.h \
	src/tools/main.cc \
	src/tools/output.cc \
	src/tools/output.h \
	src/tools/probe.cc \
	src/tools/probe_survey.cc \
	src/tools/probe_survey.h \
	src/tools/put_traffic.cc \
	src/tools/put_traffic.h \
	src/tools/run.cc \
	src/tools/run_settings.cc \
	src/tools/run_settings.h \
	src/tools/stats.cc \
	src/tools/stats_jobs.cc \
	src/tools/stats_jobs.h \
	src/tools/stats_listen.cc \
	src/tools/stats_listen.h \
	src/tools/stats_metrics.cc \
	src/tools/stats_metrics.h \
	src/tools/team.cc \
	src/tools/team.h \
	src/tools/team_fork.cc \
	src/tools/team_fork.h \
	src/tools/team_meet.cc \
	src/tools/team_meet.h \
	src/tools/timed_socket.cc \
	src/tools/timed_socket.h \
	src/tools/topo.cc \
	src/tools/trace.cc \
	src/tools/traffic.cc \
	src/tools/traffic.h \
	src/tools/why.cc \
	src/tools/why_findings.cc \
	src/tools/why_findings.h \
	src/tools/why_job.cc \
	src/tools/why_job.h \
	src/tools/why_rails.cc \
	src/tools/why_report.cc \
	src/tools/why_report.h \
	src/tools/why_silence.cc \
	src/tools/why_waits.cc
weft_LDADD = libnettable.la libmachine.la $(EVENT_LIBS)
