EXTRA_DIST += \
	tests/softefa/README.md \
	tests/softefa/cost-limits \
	tests/softefa/cost-tests \
	tests/softefa/run \
	tests/softefa/suites.sh

if HAVE_VERBS
check_LTLIBRARIES += libweft-softefa.la
libweft_softefa_la_LDFLAGS = -module -avoid-version -rpath /nowhere
nodist_libweft_softefa_la_SOURCES = tests/softefa/unity.cc
endif

tests_softefa_files = \
	tests/softefa/completions.cc \
	tests/softefa/control.cc \
	tests/softefa/devices.cc \
	tests/softefa/domains.cc \
	tests/softefa/engine.cc \
	tests/softefa/engine.h \
	tests/softefa/machine.cc \
	tests/softefa/machine.h \
	tests/softefa/network.cc \
	tests/softefa/network.h \
	tests/softefa/objects.h \
	tests/softefa/queue_pairs.cc \
	tests/softefa/requests.cc \
	tests/softefa/softefa.h \
	tests/softefa/transfer.cc \
	tests/softefa/transfer.h \
	tests/softefa/verbs.h
