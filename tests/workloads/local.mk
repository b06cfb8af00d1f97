EXTRA_DIST += \
	tests/workloads/ddp_step.py \
	tests/workloads/each-host \
	tests/workloads/gradients.py \
	tests/workloads/language_model.py \
	tests/workloads/suites.sh \
	tests/workloads/thread_ranks.py \
	tests/workloads/token_time.py

check_PROGRAMS += tests/workloads/on-wire
tests_workloads_on_wire_SOURCES = tests/workloads/on_wire.cc
tests_workloads_on_wire_LDADD = libemulatedwire.la libmachine.la
