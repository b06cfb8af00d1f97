EXTRA_DIST += \
	tests/nccl/README.md \
	tests/nccl/device_put.cu \
	tests/nccl/launch \
	tests/nccl/suites.sh \
	tests/nccl/late_rank.py \
	tests/nccl/one_fault.py \
	tests/nccl/profiler \
	tests/nccl/tensor_parallel.py \
	tests/nccl/training.py
CLEANFILES += tests/nccl/device-put tests/nccl/device-put.version tests/nccl/ring-rccl

# The programs that Automake cannot build.
check_DATA =

if HAVE_MPI
MPI_C_ONLY = $(MPI_CFLAGS) -DOMPI_SKIP_MPICXX

# The ring, for AMD GPUs, where ROCm is installed.
ROCM_PATH ?= /opt/rocm
check_DATA += $(if $(wildcard $(ROCM_PATH)/include/rccl/rccl.h),tests/nccl/ring-rccl)
tests/nccl/ring-rccl: tests/nccl/ring.cc tests/nccl/job.h
	$(AM_V_CXX)$(MKDIR_P) $(@D) && $(CXX) $(AM_CXXFLAGS) $(CXXFLAGS) -D__HIP_PLATFORM_AMD__ \
	  -isystem $(ROCM_PATH)/include $(MPI_C_ONLY) $< -o $@ $(LDFLAGS) \
	  -L$(ROCM_PATH)/lib -Wl,-rpath,$(ROCM_PATH)/lib -lrccl -lamdhip64 $(MPI_LIBS)

if HAVE_NCCL
if HAVE_GTEST
NCCL_TEST_CPPFLAGS = $(TEST_CPPFLAGS) $(CUDA_CFLAGS) $(NCCL_CFLAGS) $(MPI_C_ONLY)
NCCL_TEST_LINK = -L$(NCCL_LIBDIR) -L$(CUDA_LIBDIR) -Wl,--enable-new-dtags,-rpath,$(NCCL_LIBDIR)
NCCL_TEST_LIBS = -lnccl -lcudart_static -ldl -lrt

check_PROGRAMS += tests/nccl/cases tests/nccl/host-put tests/nccl/ring tests/nccl/victim \
	tests/nccl/window
tests_nccl_cases_CPPFLAGS = $(NCCL_TEST_CPPFLAGS)
tests_nccl_cases_LDFLAGS = $(NCCL_TEST_LINK)
tests_nccl_cases_LDADD = $(TEST_LIBS) $(NCCL_TEST_LIBS) $(MPI_LIBS)
nodist_tests_nccl_cases_SOURCES = tests/nccl/unity.cc
tests_nccl_host_put_CPPFLAGS = $(NCCL_TEST_CPPFLAGS)
tests_nccl_host_put_LDFLAGS = $(NCCL_TEST_LINK)
tests_nccl_host_put_LDADD = $(NCCL_TEST_LIBS) $(MPI_LIBS)
tests_nccl_host_put_SOURCES = tests/nccl/host_put.cc
tests_nccl_ring_CPPFLAGS = $(NCCL_TEST_CPPFLAGS)
tests_nccl_ring_LDFLAGS = $(NCCL_TEST_LINK)
tests_nccl_ring_LDADD = $(NCCL_TEST_LIBS) $(MPI_LIBS)
tests_nccl_ring_SOURCES = tests/nccl/job.h tests/nccl/ring.cc
tests_nccl_window_CPPFLAGS = $(NCCL_TEST_CPPFLAGS)
tests_nccl_window_LDFLAGS = $(NCCL_TEST_LINK)
tests_nccl_window_LDADD = $(NCCL_TEST_LIBS) $(MPI_LIBS)
tests_nccl_window_SOURCES = tests/nccl/window.cc tests/nccl/window.h
tests_nccl_victim_CPPFLAGS = $(NCCL_TEST_CPPFLAGS)
tests_nccl_victim_LDFLAGS = $(NCCL_TEST_LINK)
tests_nccl_victim_LDADD = $(NCCL_TEST_LIBS)
tests_nccl_victim_SOURCES = tests/nccl/victim.cc

# Device code is tied to the NCCL whose headers it saw, so that version is noted beside it.
check_DATA += $(and $(NVCC),$(wildcard $(NCCL_HOME)/include/nccl_device/gin.h),tests/nccl/device-put)
tests/nccl/device-put: tests/nccl/device_put.cu tests/nccl/job.h
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(NVCC_COMPILE) -std=c++17 \
	  $(MPI_C_ONLY) $< -o $@ -L$(NCCL_LIBDIR) \
	  -Xlinker --enable-new-dtags,-rpath,$(NCCL_LIBDIR) -lnccl -lcuda $(MPI_LIBS)
	$(AM_V_at)awk '/^.define NCCL_(MAJOR|MINOR|PATCH) / { print $$3 }' $(NCCL_HOME)/include/nccl.h | \
	  paste -s -d . >$@.version
endif
endif
endif

tests_nccl_files = \
	tests/functional/ranks.cc \
	tests/nccl/array.cc \
	tests/nccl/array.h \
	tests/nccl/communicator.cc \
	tests/nccl/communicator.h \
	tests/nccl/operations_test.cc \
	tests/nccl/lifetimes_test.cc \
	tests/nccl/failures_test.cc
