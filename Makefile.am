ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -I$(srcdir)/include -I$(srcdir)/src $(FABRIC_CFLAGS) $(HWLOC_CFLAGS) $(EVENT_CFLAGS) \
	$(OPENSSL_CFLAGS) $(ZSTD_CFLAGS)
AM_CXXFLAGS = -Wall -Wextra -Wshadow -Wno-missing-field-initializers $(WERROR) \
	-fvisibility=hidden -pthread

bin_PROGRAMS =
check_LTLIBRARIES =
check_PROGRAMS =
lib_LTLIBRARIES =
noinst_LTLIBRARIES =
noinst_PROGRAMS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST =

# What the library and the command share: everything that looks at the machine.
noinst_LTLIBRARIES += libmachine.la
libmachine_la_SOURCES =
nodist_libmachine_la_SOURCES =
libmachine_la_LIBADD = $(HWLOC_LIBS) $(OPENSSL_LIBS) $(ZSTD_LIBS) -ldl
# libfabric is loaded at run time. If it was built against one in an unusual place, it looks there.
libmachine_la_LDFLAGS = $(patsubst -L%,-R%,$(filter -L%,$(FABRIC_LIBS)))

# The link layer and all below it. Each layer is a library, so that its tests link no later one.
LINK_LIBS = libparcel.la liblink.la libsideband.la libnic.la libcoding.la libwire.la libmachine.la

# Most of a compiler's time goes to headers, so a folder's sources are compiled as one file, a unit.
# A unit is any source called *unity.cc, and its path names the list of its files:
#
#   src/link/unity.cc               link_files
#   src/tools/why/unity.cc          tools_why_files
#   tests/functional/mpi-unity.cc   tests_functional_mpi_files
#
# The files of a unit share their anonymous namespace. The lists stand outside any `if`, so that a
# release has them all. A unit is rewritten only when its list changes.
units = $(sort $(filter %unity.cc,$(SOURCES)))
unit_lists = $(sort $(filter-out am__%,$(filter %_files,$(.VARIABLES))))
files_of_unit = $($(subst -,_,$(subst /,_,$(patsubst src/%,%,$(1:unity.cc=files)))))
EXTRA_DIST += $(foreach list,$(unit_lists),$($(list)))
CLEANFILES += $(units)
$(units): Makefile
	@$(MKDIR_P) $(@D)
	@printf '#include <%s>\n' $(patsubst src/%,%,$(filter %.cc,$(call files_of_unit,$@))) >$@.new
	@if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi

lib_LTLIBRARIES += libnccl-net-weft.la
libnccl_net_weft_la_SOURCES =
nodist_libnccl_net_weft_la_SOURCES =

include src/base/local.mk
include src/host/local.mk
include src/platform/local.mk
include src/report/local.mk
include src/inquiry/local.mk
include src/fabric/local.mk
include src/wire/local.mk
include src/coding/local.mk
include src/nic/local.mk
include src/sideband/local.mk
include src/link/local.mk
include src/parcel/local.mk
include src/message/local.mk
include src/onesided/local.mk
include src/collective/local.mk
include src/device/local.mk
include src/plugin/local.mk
include src/tools/local.mk
include topology/local.mk
include bench/local.mk
include tests/local.mk
include tests/shim/local.mk
include tests/softefa/local.mk
include tests/gpu/local.mk
include tests/nccl/local.mk
include tests/workloads/local.mk
include tests/bench/local.mk
include tests/onesided/local.mk
include packaging/local.mk
include packaging/monitoring/local.mk
