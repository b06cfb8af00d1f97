# One self-contained program, so that it can be copied to the machine that it measures.
if HAVE_NCCL
noinst_PROGRAMS += bench/weft-nccl-bench
bench_weft_nccl_bench_SOURCES = bench/main.cc bench/results_json.cc
nodist_bench_weft_nccl_bench_SOURCES = bench/unity.cc
bench_weft_nccl_bench_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CFLAGS) $(NCCL_CFLAGS)
bench_weft_nccl_bench_LDFLAGS = -L$(CUDA_LIBDIR) -Wl,--as-needed,--enable-new-dtags,-rpath,$(NCCL_LIBDIR)
bench_weft_nccl_bench_LDADD = bench/dispatch.o libemulatedwire.la libmachine.la -lcudart_static -ldl -lrt

NVCC = $(wildcard $(CUDA_HOME)/bin/nvcc)
# nvcc searches the toolkit, which may hold another NCCL, ahead of any -isystem directory.
NVCC_COMPILE = $(NVCC) -arch=compute_80 --expt-relaxed-constexpr $(subst -isystem ,-I,$(NCCL_CFLAGS))
bench/dispatch.o: bench/dispatch.cu $(addprefix bench/,dispatch.h meter.h nccl_copy.h nccl_rank.h point.h) \
	  src/tools/wire/shape.h
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(if $(NVCC),$(NVCC_COMPILE),$(CXX) -x c++ $(CUDA_CFLAGS) $(NCCL_CFLAGS)) \
	  -std=c++20 -I$(srcdir)/src -c $< -o $@
endif

EXTRA_DIST += bench/costs bench/dispatch.cu
if HAVE_VALGRIND
check_PROGRAMS += bench/cost-meter
bench_cost_meter_CPPFLAGS = $(TEST_CPPFLAGS)
bench_cost_meter_LDADD = libtestsupport.la libnettable.la libmachine.la
bench_cost_meter_LDFLAGS = -export-dynamic
bench_cost_meter_SOURCES = bench/cost_meter.cc
endif

bench_files = \
	bench/compare.cc \
	bench/compare.h \
	bench/contender.cc \
	bench/contender.h \
	bench/dispatch.h \
	bench/hosts.cc \
	bench/hosts.h \
	bench/meter.cc \
	bench/meter.h \
	bench/meter_process.cc \
	bench/meter_process.h \
	bench/nccl_copy.cc \
	bench/nccl_copy.h \
	bench/nccl_meter.cc \
	bench/nccl_rank.cc \
	bench/nccl_rank.h \
	bench/plot.cc \
	bench/point.cc \
	bench/point.h \
	bench/results.cc \
	bench/results.h \
	bench/socket_meter.cc \
	bench/system.cc \
	bench/system.h \
	bench/team.h
