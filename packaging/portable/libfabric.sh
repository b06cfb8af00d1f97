# shellcheck shell=bash disable=SC2154  # the other files set those
# The libfabric that the portable build carries as the last resort, for a host that has none.
# Each way of making it fills $prefix/lib/weft. With names of its own, the loader gives it to no
# other part of the process, and it calls into no libfabric or libibverbs that is already there.

# -release names it libfabric-tcp.so.1, and -Bsymbolic binds it to itself.
compile_libfabric() {
  enter_libfabric_source
  # Only atomics of 128 bits need libatomic, and tcp offers no atomics.
  configure_library --disable-static --enable-only --enable-tcp \
    --without-{dlopen,uring,cuda,gdrcopy,rocr,ze,neuron,synapseai,lttng} \
    --disable-{xpmem,kdreg2,memhooks-monitor,uffd-monitor} \
    ac_cv_search___atomic_load_8='none required'
  make LDFLAGS='-release tcp -Wl,-Bsymbolic,--gc-sections' install-libLTLIBRARIES
  mkdir -p "$prefix/lib/weft"
  "$host-strip" -o "$prefix/lib/weft/libfabric-tcp.so.1" "$prefix/lib/libfabric.so"
}

# private_names LIBRARY: each symbol that tcp_only.c calls or stands in for, and its new name.
private_names() {
  "$host-nm" --dynamic --format=just-symbols --without-symbol-versions "$1" | sort -u | sed -En '
    s/^(fi_.*|getenv)$/& weft_&/p; t
    s/^((efadv|ibv|nl|nla|nlmsg|rdma)_.*|dlopen)$/& weft_absent/p'
}

# conda-forge's build is newer than any source in Debian, but it has many providers and needs
# rdma-core and libnl. It goes behind tcp_only.c, which takes the place of those libraries.
adapt_libfabric() {
  local package name edits=() front=libfabric-tcp.so.1 core=libweft-fabric.so.1
  conda_create "$PWD/patchelf" 'patchelf>=0.18'
  # Before naming another build, see that it too asks nothing more of rdma-core without a device.
  CONDA_SUBDIR=linux-64 CONDA_OVERRIDE_GLIBC=2.28 \
    conda_create "$PWD/libfabric" --no-deps libfabric1=2.6.0=h6b3ec72_0
  PATH=$PWD/patchelf/bin:$PATH
  # The environment's copy has the path of this directory written into it.
  package=$(conda_package libfabric libfabric1)
  "$host-strip" -o "$core" "$package/lib/libfabric.so.1"

  private_names "$core" >names
  while read -r name; do
    edits+=(--clear-symbol-version "$name")
  done < <(sed -n '/^fi_/!s/ .*//p' names)
  patchelf "${edits[@]}" "$core"
  patchelf --rename-dynamic-symbols names "$core"
  for name in $(patchelf --print-needed "$core" | grep -Ev '^(lib(c|dl|rt|pthread)\.|ld-linux)'); do
    patchelf --replace-needed "$name" "$front" "$core"
  done
  patchelf --remove-rpath "$core"
  patchelf --set-soname "$core" "$core"

  # The loader still looks for the versions that the replaced libraries define.
  "$host-readelf" --version-info --wide "$core" |
    awk -v front="$front" '$4 == "File:" { file = $5 }
      file == front && $2 == "Name:" { print $3 " {};" }' >versions
  # An RPATH, unlike a RUNPATH, comes before LD_LIBRARY_PATH.
  # shellcheck disable=SC2016  # the loader expands it
  "$CC" -O2 -Wall -Wextra -Werror -shared -fPIC -s -isystem "${libraries[libfabric-headers]}/include" \
    -o "$front" "$root/packaging/portable/tcp_only.c" "$core" \
    -Wl,-soname,"$front",--version-script=versions,--disable-new-dtags,-rpath,'$ORIGIN' \
    -Wl,-z,defs,-z,relro,-z,now
  install -D -t "$prefix/lib/weft" "$front" "$core"
  cp "$package/info/licenses/COPYING" .
}

# docs/installing.md names the version for each architecture, and a test holds it to that.
use_libfabric() {
  case $arch in
    x86_64) use_library libfabric adapt_libfabric private_names "$root/packaging/portable/tcp_only.c" ;;
    aarch64) use_library libfabric compile_libfabric enter_libfabric_source ;;
  esac
}
