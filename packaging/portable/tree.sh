# shellcheck shell=bash disable=SC2154  # steps.sh and the caller set those
# The portable build: an installed tree that needs only glibc 2.28, and runs wherever it is put.
# shellcheck source=packaging/portable/tools.sh
source "$root/packaging/portable/tools.sh"
# shellcheck source=packaging/portable/libraries.sh
source "$root/packaging/portable/libraries.sh"
# shellcheck source=packaging/portable/libfabric.sh
source "$root/packaging/portable/libfabric.sh"

# With no directory in FABRIC_LIBS, Weft gets no run path to the libfabric that it is built against.
compile_weft() {
  copy_sources source
  cd source || return
  autoreconf --install
  ./configure --quiet --build="$(uname -m)-linux-gnu" --host="$host" --prefix=/ --without-cuda \
    PKG_CONFIG='pkg-config --static' FABRIC_LIBS=-lfabric \
    CPPFLAGS="-isystem $tools/include" \
    CXX="$CXX -static-libstdc++ -static-libgcc" \
    CXXFLAGS="${CXXFLAGS:--O2} -fPIC -ffunction-sections -fdata-sections" \
    LDFLAGS=-Wl,--gc-sections,-z,relro,-z,now
  make install-strip DESTDIR="$tree"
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
  step "building Weft for $arch" compile_weft
  add_bundled_files
)
