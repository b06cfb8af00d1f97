# The CUDA Toolkit and NCCL serve the GPU tests and the dispatch benchmark. Nothing else needs them.

# WEFT_FIND_PREFIX(PREFIX, OPTION, HEADER, LIBRARY, DEFAULT-DIRECTORIES)
# Sets <PREFIX>_HOME, <PREFIX>_CFLAGS, <PREFIX>_LIBDIR and the conditional HAVE_<PREFIX>.
AC_DEFUN([WEFT_FIND_PREFIX], [
  AC_MSG_CHECKING([for $3])
  AS_CASE([$with_$2], [no], [weft_places=], [yes|""], [weft_places="$5"], [weft_places=$with_$2])
  $1_HOME=
  for weft_place in $weft_places; do
    for weft_lib in lib64 lib "lib/`$CXX -print-multiarch`"; do
      if test -z "$$1_HOME" && test -f "$weft_place/include/$3" &&
         test -f "$weft_place/$weft_lib/$4"; then
        $1_HOME=$weft_place
        $1_LIBDIR=$weft_place/$weft_lib
        test "$weft_place" = /usr || $1_CFLAGS="-isystem $weft_place/include"
      fi
    done
  done
  AC_MSG_RESULT([${$1_HOME:-no}])
  AS_IF([test -z "$$1_HOME" && test "${with_$2:-no}" != no],
    [AC_MSG_ERROR([--with-$2: $3 and $4 were not found under $weft_places])])
  weft_summary_$1=${$1_HOME:-no: give --with-$2=DIR}
  AC_SUBST([$1_HOME])
  AC_SUBST([$1_CFLAGS])
  AC_SUBST([$1_LIBDIR])
  AM_CONDITIONAL([HAVE_$1], [test -n "$$1_HOME"])
])

AC_DEFUN([WEFT_FIND_CUDA], [
  AC_ARG_WITH([cuda], [AS_HELP_STRING([--with-cuda=DIR], [the CUDA Toolkit, for GPU tests])])
  WEFT_FIND_PREFIX([CUDA], [cuda], [cuda_runtime.h], [libcudart_static.a],
    [$CUDA_HOME /usr/local/cuda /usr])
])

AC_DEFUN([WEFT_FIND_NCCL], [
  AC_ARG_WITH([nccl], [AS_HELP_STRING([--with-nccl=DIR], [NCCL, for GPU tests])])
  AS_IF([test -z "$CUDA_HOME" && test -z "$with_nccl"], [with_nccl=no])
  WEFT_FIND_PREFIX([NCCL], [nccl], [nccl.h], [libnccl.so], [$NCCL_HOME $CUDA_HOME /usr/local /usr])
])
