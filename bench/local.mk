# It loads the GPU's driver and NCCL when it runs. Only its dispatch kernel needs an SDK.
bin_PROGRAMS += bench/weft-nccl-bench
bench_weft_nccl_bench_SOURCES =
nodist_bench_weft_nccl_bench_SOURCES = bench/unity.cc
bench_weft_nccl_bench_LDADD = bench/dispatch.o libcommand.la libemulatedwire.la libmachine.la

if HAVE_NCCL
NVCC = $(wildcard $(CUDA_HOME)/bin/nvcc)
# nvcc searches the toolkit, which may hold another NCCL, ahead of any -isystem directory.
NVCC_COMPILE = $(NVCC) -arch=compute_80 --expt-relaxed-constexpr $(subst -isystem ,-I,$(NCCL_CFLAGS))
bench_weft_nccl_bench_LDFLAGS = -L$(CUDA_LIBDIR) -Wl,--enable-new-dtags,-rpath,$(NCCL_LIBDIR)
bench_weft_nccl_bench_LDADD += -lcudart_static -ldl -lrt
endif

CLEANFILES += bench/dispatch.o
bench/dispatch.o: bench/dispatch.cu bench/dispatch.h bench/nccl_library.h
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(if $(NVCC),$(NVCC_COMPILE) -std=c++20,$(CXXCOMPILE) -x c++) -c $< -o $@

EXTRA_DIST += bench/costs bench/dispatch.cu
if HAVE_VALGRIND
check_PROGRAMS += bench/cost-meter
bench_cost_meter_CPPFLAGS = $(TEST_CPPFLAGS)
bench_cost_meter_LDADD = libtestsupport.la libnettable.la libmachine.la
bench_cost_meter_LDFLAGS = -export-dynamic
bench_cost_meter_SOURCES = bench/cost_meter.cc
endif

bench_files = \
	bench/anonymous.cc \
	bench/child.cc \
	bench/child.h \
	bench/cluster.cc \
	bench/cluster.h \
	bench/compare.cc \
	bench/compare.h \
	bench/comparison.cc \
	bench/comparison.h \
	bench/conclusions.cc \
	bench/contender.cc \
	bench/contender.h \
	bench/dispatch.h \
	bench/hosts.cc \
	bench/hosts.h \
	bench/inputs.cc \
	bench/inputs.h \
	bench/main.cc \
	bench/meter.cc \
	bench/meter.h \
	bench/meter_group.cc \
	bench/meter_group.h \
	bench/nccl_library.cc \
	bench/nccl_library.h \
	bench/nccl_log.cc \
	bench/nccl_log.h \
	bench/nccl_rank.cc \
	bench/nccl_rank.h \
	bench/plot.cc \
	bench/point.cc \
	bench/point.h \
	bench/rank_meter.cc \
	bench/report.cc \
	bench/results.cc \
	bench/results.h \
	bench/results_json.cc \
	bench/socket_meter.cc \
	bench/system.cc \
	bench/system.h \
	bench/thread_meter.cc \
	bench/threads.h \
	bench/tune.cc \
	bench/tune.h
