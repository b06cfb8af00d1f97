# shellcheck shell=bash disable=SC2154  # steps.sh and the caller set those
# The portable build: an installed tree that needs only glibc 2.28, and runs wherever it is put.
# shellcheck source=packaging/portable/tools.sh
source "$root/packaging/portable/tools.sh"
# shellcheck source=packaging/portable/libraries.sh
source "$root/packaging/portable/libraries.sh"
# shellcheck source=packaging/portable/libfabric.sh
source "$root/packaging/portable/libfabric.sh"

# precompile FLAGS: prints a header with all that the sources take from the standard library.
# Reading that anew for each file would be two fifths of the work.
precompile() {
  local includes header
  includes=$(grep -rhE '^#include <[a-z_]+>$' "$root/src" | sort -u)
  header=$tools/precompiled/$(cksum <<<"$1 $includes" | cut -d ' ' -f 1).h
  if [[ ! -f $header.gch ]]; then
    install -D -m 644 /dev/stdin "$header" <<<"$includes"
    # shellcheck disable=SC2086  # they are several words
    "$CXX" -std=c++20 -pthread $1 -x c++-header -o "$header.$$" "$header" || return
    mv "$header.$$" "$header.gch"
  fi
  echo "$header"
}

# In a build tree that is kept, so that the next package costs no compiling. With no directory in
# FABRIC_LIBS, Weft gets no run path to the libfabric that it is built against.
compile_weft() {
  local flags="${CXXFLAGS:--O2} -fPIC -ffunction-sections -fdata-sections" build header
  build=$root/build-portable/$arch-$(cksum <<<"$flags $tools $PKG_CONFIG_LIBDIR" | cut -d ' ' -f 1)
  [[ -x $root/configure ]] || (cd "$root" && autoreconf --force --install)
  mkdir -p "$build"
  cd "$build" || return
  [[ -f Makefile ]] || ../../configure --quiet --build="$(uname -m)-linux-gnu" --host="$host" \
    --prefix=/ --without-cuda FABRIC_LIBS=-lfabric CPPFLAGS="-isystem $tools/include" \
    CXX="$(type -P ccache) $CXX -static-libstdc++ -static-libgcc" CXXFLAGS="$flags" \
    LDFLAGS=-Wl,--gc-sections,-z,relro,-z,now
  header=$(precompile "$flags")
  CCACHE_BASEDIR=$root CCACHE_DEPEND=1 CCACHE_SLOPPINESS=pch_defines,time_macros \
    make install-strip DESTDIR="$tree" CPPFLAGS="-isystem $tools/include -include $header"
}

add_bundled_files() {
  local name notices=$tree/share/doc/weft/notices
  mkdir -p "$notices"
  cp -r "${libraries[libfabric]}/lib/weft" "$tree/lib"
  cp "$tools"/notices/* "$notices"
  for name in "${!libraries[@]}"; do cp "${libraries[$name]}/notice" "$notices/$name.txt"; done
  cp -r "$root/README.md" "$root/docs" "$tree/share/doc/weft"
  chmod -R u=rwX,go=rX "$tree"
}

# Makes it in $tree.
build_portable_tree() (
  use_tools
  use_libraries
  use_libfabric
  step "Weft for $arch" compile_weft
  add_bundled_files
)
