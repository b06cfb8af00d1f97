check_LTLIBRARIES += tests/bench/libnccl.la
tests_bench_libnccl_la_LDFLAGS = -version-info 2 -rpath /nowhere -Wl,-soname,libnccl.so.2
tests_bench_libnccl_la_CPPFLAGS = $(TEST_CPPFLAGS)
tests_bench_libnccl_la_LIBADD = tests/gpu/libcuda.la -ldl
tests_bench_libnccl_la_SOURCES = tests/bench/stand_in_nccl.cc

EXTRA_DIST += \
	tests/bench/common.sh \
	tests/bench/conclusions \
	tests/bench/hosts \
	tests/bench/one-machine \
	tests/bench/stored-results.json \
	tests/bench/stored-results.txt \
	tests/bench/suites.sh
