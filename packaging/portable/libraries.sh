# shellcheck shell=bash disable=SC2034,SC2154  # the other files set or use those
# The C libraries that the portable build carries. Each is built once for an architecture.

# enter_source NAME URL SHA256: on Debian, the signed source that Debian 13 has. Elsewhere, the same
# release from its makers.
enter_source() {
  if debian_archive deb-src trixie >sources.list; then
    private_apt update
    private_apt source --download-only --tar-only "$1"
    find . -name "$1_*.orig.tar.*" ! -name '*.asc' -exec mv {} archive \;
  else
    curl --fail --silent --show-error --location --output archive "$2"
    sha256sum --check <<<"$3  archive"
  fi
  mkdir source
  tar -xf archive -C source --strip-components=1
  cd source || return
}

configure_library() {
  [[ -x configure ]] || ./autogen.sh
  ./configure --quiet --build="$(uname -m)-linux-gnu" --host="$host" --prefix="$prefix" \
    --libdir="$prefix/lib" CFLAGS='-O2 -ffunction-sections -fdata-sections' "$@"
}

# Weft needs its view of sysfs and its own XML reader, and nothing else.
build_hwloc() {
  enter_source hwloc https://download.open-mpi.org/release/hwloc/v2.12/hwloc-2.12.0.tar.bz2 \
    06a0a2bdc0a5714e839164683846a0e936a896213758e9d37e49e232b89c58d4
  configure_library --enable-static --disable-shared --with-pic --without-x \
    --disable-{cairo,libxml2,libudev,pci,opencl,cuda,nvml,rsmi,levelzero,gl,plugins,readme}
  make --directory include install
  make --directory hwloc install
  make install-hwlocpkgconfigDATA
}

# For the command's HTTP server.
build_libevent() {
  local release=2.1.13-stable
  enter_source libevent \
    "https://github.com/libevent/libevent/releases/download/release-$release/libevent-$release.tar.gz" \
    f7e9383b8c0baa81b687e5b5eecc01beefaf1b19b64151d95ed61647fe7a315c
  configure_library --disable-{shared,openssl,samples,libevent-regress,thread-support} --with-pic
  make install
}

# For TLS 1.3 and AES-GCM. It shares nothing with another OpenSSL in the process: it reads no
# configuration and loads no provider. It does not clean up at exit, when Weft's threads may still
# run. The options after the second line only shorten the build.
build_openssl() {
  enter_source openssl \
    https://github.com/openssl/openssl/releases/download/openssl-3.5.9/openssl-3.5.9.tar.gz \
    603f5602e2eef00d77fbd429d34dcd5822bb301757a1bc9cdb24c670f1eb859a
  AR=$host-ar RANLIB=$host-ranlib perl Configure "linux-$arch" --prefix="$prefix" --libdir=lib \
    --openssldir=/nonexistent no-{shared,module,dso,engine,legacy,autoload-config,atexit} \
    no-{apps,tests,docs,async,cmp,cms,comp,ct,http,ocsp,srp,srtp,ts,ui-console} \
    no-{dtls,quic,ssl3,tls1,tls1_1,ssl-trace,dsa,ec2m,ml-dsa,slh-dsa,sm2,sm3,sm4} \
    no-{argon2,aria,bf,camellia,cast,des,idea,md4,mdc2,ocb,rc2,rc4,rmd160,seed,siv,whirlpool} \
    CFLAGS='-O1 -fPIC -ffunction-sections -fdata-sections'
  make install_dev
}

build_zstd() {
  enter_source libzstd https://github.com/facebook/zstd/releases/download/v1.5.7/zstd-1.5.7.tar.gz \
    eb33e51f49a15e023950cd7825ca74a4a2b43db8354825ac24fc1b7ee09e6fa3
  AR=$host-ar CFLAGS='-O2 -fPIC -ffunction-sections -fdata-sections' make --directory lib \
    PREFIX="$prefix" ZSTD_{LEGACY_SUPPORT,LIB_DICTBUILDER}=0 install-{static,includes,pc}
  rm COPYING # of its two licences, this takes the BSD one
}

enter_libfabric_source() {
  enter_source libfabric \
    https://github.com/ofiwg/libfabric/releases/download/v2.1.0/libfabric-2.1.0.tar.bz2 \
    97df312779e2d937246d2f46385b700e0958ed796d6fed7aae77e2d18923e19f
}

# Weft is not linked against libfabric, so these need not be of the version that it carries.
build_libfabric_headers() {
  enter_libfabric_source
  install -D -m 644 -t "$prefix/include/rdma" include/rdma/*.h
  install -D -m 644 /dev/stdin "$prefix/lib/pkgconfig/libfabric.pc" <<END
Name: libfabric
Description: The headers of libfabric
Version: $(sed -n 's/^AC_INIT(\[libfabric\], \[\([^]]*\)\].*/\1/p' configure.ac)
Cflags: -I$prefix/include
END
}

# build_library FUNCTION: the notice comes last, and so marks a whole build.
build_library() {
  "$1"
  rm -f "$prefix"/lib/*.la
  find . -maxdepth 1 \( -name COPYING -o -name 'LICENSE*' \) -exec cp {} "$prefix/notice" \;
}

# use_library NAME FUNCTION [FUNCTION-OR-FILE]...: the first function builds it, from the others.
use_library() {
  local prefix
  prefix=$(cached "$@" configure_library)
  if [[ ! -f $prefix/notice ]]; then
    step "building $1 for $arch" build_library "$2"
    drop_superseded "$prefix"
  fi
  libraries[$1]=$prefix
}

# Fills `libraries` with the prefix of each, and lets pkg-config find those that Weft is built with.
use_libraries() {
  local name
  declare -gA libraries
  use_library hwloc build_hwloc
  use_library libevent build_libevent
  use_library openssl build_openssl
  use_library zstd build_zstd
  use_library libfabric-headers build_libfabric_headers enter_libfabric_source
  for name in "${!libraries[@]}"; do
    PKG_CONFIG_LIBDIR+=:${libraries[$name]}/lib/pkgconfig
  done
}
