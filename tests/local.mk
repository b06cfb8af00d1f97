include tests/tools/local.mk
include tests/fuzz/local.mk

EXTRA_DIST += \
	tests/README.md \
	tests/docs/pages.py \
	tests/docs/suites.sh \
	tests/run \
	tests/support/cases.awk \
	tests/support/each-case \
	tests/support/isolate \
	tests/support/job_scripts.sh \
	tests/support/leaks.supp \
	tests/support/rigs.sh \
	tests/support/with-rails \
	tests/support/tap.sh

check-local: $(check_PROGRAMS) $(check_LTLIBRARIES)
	$(srcdir)/tests/run --build . $(SUITES)

# Builds what the tests need without running them.
.PHONY: test-programs
test-programs: all-am $(check_PROGRAMS) $(check_LTLIBRARIES) $(check_DATA)

# Optimising the test cases would take longer than it saves. Their libraries, which check every
# byte, are optimised.
tests/%.o: override CXXFLAGS += -O0

TEST_CPPFLAGS = $(AM_CPPFLAGS) -I$(srcdir)/tests $(GTEST_CFLAGS)
TEST_LIBS = libtestsupport.la libemulatedwire.la libnettable.la libmachine.la $(GTEST_LIBS)

check_LTLIBRARIES += libtestsupport.la
libtestsupport_la_CPPFLAGS = $(TEST_CPPFLAGS)
nodist_libtestsupport_la_SOURCES = tests/support/unity.cc
tests_support_files = \
	tests/support/channel.h \
	tests/support/flow.cc \
	tests/support/flow.h \
	tests/support/memory.cc \
	tests/support/memory.h \
	tests/support/plugin.cc \
	tests/support/plugin.h \
	tests/support/usage.cc \
	tests/support/usage.h \
	tests/support/wait.cc \
	tests/support/wait.h

if HAVE_GTEST
check_LTLIBRARIES += libtestchild.la
libtestchild_la_CPPFLAGS = $(TEST_CPPFLAGS)
libtestchild_la_SOURCES = tests/support/child.cc tests/support/child.h tests/support/wire.h
endif

include tests/functional/local.mk
include tests/fault/local.mk
include tests/collective/local.mk
include tests/networks/local.mk
include tests/profiler/local.mk
include tests/simulation/local.mk
include tests/unit/local.mk

# For scripts/lint: the sources of each unit, and flags that serve every source.
.PHONY: lint-units lint-flags
lint-units:
	@printf '$@: %s\n' $(foreach list,$(unit_lists),'$(filter %.cc,$($(list)))')
lint-flags: $(BUILT_SOURCES)
	@echo $@: $(DEFS) -I$(abs_builddir) $(subst -I$(srcdir)/,-I./,$(TEST_CPPFLAGS)) -DOMPI_SKIP_MPICXX \
	  $(MPI_CFLAGS:-I%=-isystem %) $(CUDA_CFLAGS) $(NCCL_CFLAGS) \
	  -idirafter `$(FUZZ_CXX) -print-resource-dir`/include
