AC_PREREQ([2.69])
AC_INIT([Weft], [0.3.0], [], [weft])
AC_CONFIG_SRCDIR([include/weft/abi/net.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CXX
AC_PROG_LN_S
AM_PROG_AR
AC_LANG([C++])
LT_INIT([disable-static pic-only])
# ldconfig lists a library's other names, such as libnccl-net.so, only if it has no SONAME.
archive_cmds_CXX=`echo "$archive_cmds_CXX" | sed 's/ $wl-soname $wl$soname//'`
# The compiler adds its own libraries, and not libtool, which would ignore -static-libstdc++ and
# leave out the libpthread that glibc has before 2.34.
archive_cmds_CXX=`echo "$archive_cmds_CXX" | sed 's/ -nostdlib//'`
predep_objects_CXX= postdep_objects_CXX= postdeps_CXX= compiler_lib_search_path_CXX=

WEFT_CHECK_CXX20
WEFT_REQUIRE_MODULE([FABRIC], [libfabric], [1.17], [libfabric-dev])
# Its headers would trip our warnings, when they are not the system's.
FABRIC_CFLAGS=`echo "$FABRIC_CFLAGS" | sed -E 's/(^| )-I/ -isystem /g'`
WEFT_REQUIRE_MODULE([HWLOC], [hwloc], [2.1], [libhwloc-dev])
WEFT_REQUIRE_MODULE([EVENT], [libevent], [2.1], [libevent-dev])
WEFT_REQUIRE_MODULE([OPENSSL], [openssl], [1.1.1], [libssl-dev])
WEFT_REQUIRE_MODULE([ZSTD], [libzstd], [1.4], [libzstd-dev])
WEFT_REQUIRE_HEADER([fmt/core.h], [libfmt-dev])
WEFT_REQUIRE_HEADER([CLI/Version.hpp], [libcli11-dev])
WEFT_REQUIRE_HEADER([nlohmann/json_fwd.hpp], [nlohmann-json3-dev])
WEFT_FIND_MODULE([GTEST], [gtest], [libgtest-dev])
WEFT_FIND_MODULE([MPI], [ompi-c], [libopenmpi-dev])
WEFT_FIND_MODULE([VERBS], [libibverbs], [libibverbs-dev])
WEFT_FIND_MODULE([VALGRIND], [valgrind], [valgrind])
WEFT_FIND_CUDA
WEFT_FIND_NCCL

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
AS_IF([test "$enable_werror" = yes], [WERROR=-Werror])
AC_SUBST([WERROR])

# The data path crosses every layer. Inlining across them saves a fifth of its instructions.
# Without optimisation nothing is inlined, and GCC 12 crashes at such a link.
AC_ARG_ENABLE([lto],
  [AS_HELP_STRING([--disable-lto], [link the plugin without link-time optimisation])],
  [], [AS_CASE([`$CXX $CXXFLAGS -x c++ -dM -E - </dev/null`],
    [*__clang__*], [enable_lto=no], [*__OPTIMIZE__*], [enable_lto=yes], [enable_lto=no])])
AM_CONDITIONAL([LTO], [test "$enable_lto" = yes])

AC_ARG_ENABLE([compat-links],
  [AS_HELP_STRING([--disable-compat-links],
    [install libnccl-net-weft.so alone, without the links that replace other plugins])],
  [], [enable_compat_links=yes])
AM_CONDITIONAL([COMPAT_LINKS], [test "$enable_compat_links" = yes])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT

AC_MSG_NOTICE([

  Weft $PACKAGE_VERSION
    prefix        $prefix
    compiler      $CXX $CXXFLAGS $WERROR
    libfabric     $weft_summary_FABRIC
    hwloc         $weft_summary_HWLOC
    OpenSSL       $weft_summary_OPENSSL
    zstd          $weft_summary_ZSTD
    other names   $enable_compat_links (libnccl-net.so and the like)

  For tests and benchmarks only
    GoogleTest    $weft_summary_GTEST
    Open MPI      $weft_summary_MPI
    libibverbs    $weft_summary_VERBS
    Valgrind      $weft_summary_VALGRIND
    CUDA Toolkit  $weft_summary_CUDA
    NCCL          $weft_summary_NCCL
])
