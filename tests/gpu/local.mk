# -rpath makes libtool build shared objects, though these are never installed.
# The plugin finds a preloaded stand-in by its soname, which configure otherwise leaves out.
check_LTLIBRARIES += tests/gpu/libcuda.la tests/gpu/libamdhip64.la tests/gpu/libgdrapi.la
stand_in_sources = tests/gpu/stand_in.cc tests/gpu/stand_in.h tests/gpu/stand_in_stream.cc
tests_gpu_libcuda_la_LDFLAGS = -version-info 1 -rpath /nowhere -Wl,-soname,libcuda.so.1
tests_gpu_libcuda_la_SOURCES = $(stand_in_sources) tests/gpu/stand_in_nvidia.cc
tests_gpu_libamdhip64_la_LDFLAGS = -version-info 6 -rpath /nowhere -Wl,-soname,libamdhip64.so.6
tests_gpu_libamdhip64_la_SOURCES = $(stand_in_sources) tests/gpu/stand_in_amd.cc
tests_gpu_libgdrapi_la_LDFLAGS = -version-info 2 -rpath /nowhere -Wl,-soname,libgdrapi.so.2
tests_gpu_libgdrapi_la_LIBADD = tests/gpu/libcuda.la
tests_gpu_libgdrapi_la_SOURCES = tests/gpu/stand_in_gdrcopy.cc

EXTRA_DIST += \
	tests/gpu/efa-tests \
	tests/gpu/machines.sh \
	tests/gpu/nccl-tests \
	tests/gpu/probe-tests \
	tests/gpu/profile-tests \
	tests/gpu/provider-tests \
	tests/gpu/startup-tests \
	tests/gpu/suites.sh \
	tests/gpu/topology-tests

if HAVE_GTEST
check_PROGRAMS += tests/gpu/host-tests tests/gpu/start-plugin
tests_gpu_host_tests_CPPFLAGS = $(TEST_CPPFLAGS)
tests_gpu_host_tests_LDADD = $(TEST_LIBS) -lgtest_main
nodist_tests_gpu_host_tests_SOURCES = tests/gpu/host-unity.cc
tests_gpu_start_plugin_CPPFLAGS = $(TEST_CPPFLAGS)
tests_gpu_start_plugin_LDADD = $(TEST_LIBS)
tests_gpu_start_plugin_SOURCES = tests/gpu/start_plugin.cc

if HAVE_MPI
check_PROGRAMS += tests/gpu/mpi-tests
tests_gpu_mpi_tests_CPPFLAGS = $(tests_functional_mpi_tests_CPPFLAGS)
tests_gpu_mpi_tests_LDADD = $(tests_functional_mpi_tests_LDADD)
nodist_tests_gpu_mpi_tests_SOURCES = tests/gpu/mpi-unity.cc
endif
endif

tests_gpu_host_files = \
	tests/gpu/host_test.cc \
	tests/gpu/stream_test.cc

tests_gpu_mpi_files = \
	tests/functional/ranks.cc \
	tests/gpu/device_test.cc
