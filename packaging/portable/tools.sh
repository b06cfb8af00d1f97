# shellcheck shell=bash disable=SC2154  # steps.sh and the caller set those
# A compiler for $arch whose programs need only glibc 2.28, and the libraries that are only headers.

header_libraries=(fmt=9.1 cli11=2.3 nlohmann_json=3.11)

# cached NAME FUNCTION-OR-FILE...: a place in the cache that changes when those do.
cached() {
  local input sum
  sum=$(for input in "${@:2}"; do declare -f "$input" || cat "$input"; done | cksum)
  echo "$cache/portable/$1-$arch-${sum%% *}"
}

# drop_superseded PLACE: removes what an earlier recipe left in the cache under the same name.
drop_superseded() {
  local other
  for other in "${1%-*}"-[0-9]*; do
    [[ $other != "$cache"/portable/* || $other == "$1" ]] || rm -rf "$other"
  done
}

# conda_package PREFIX NAME: the directory of that environment's package, as it was published.
conda_package() { sed -n 's/.*"extracted_package_dir": "\(.*\)".*/\1/p' "$1/conda-meta/$2"-*.json; }

fetch_tools() {
  local platform=linux-${arch/x86_64/64} name package
  rm -rf "$tools"
  conda_create "$tools" "gxx_impl_$platform=14" "sysroot_$platform=2.28" \
    make autoconf automake libtool pkg-config xz "${header_libraries[@]}"
  # The compiler would give everything that it links a run path into this environment.
  find "$tools/lib/gcc" -name specs -exec sed -i 's/%{!static:-rpath [^}]*}//' {} +

  mkdir notices
  cp "$tools/share/licenses/libstdc++/RUNTIME.LIBRARY.EXCEPTION" notices/gcc-runtime.txt
  for name in "${header_libraries[@]%=*}"; do
    package=$(conda_package "$tools" "$name")
    cat "$package"/info/licenses/* >"notices/$name.txt"
  done
  mv notices "$tools"
}

# Sets `tools` and `host`, and the environment for a configure script.
use_tools() {
  tools=$(cached tools fetch_tools)
  host=$arch-conda-linux-gnu
  if [[ ! -d $tools/notices ]]; then
    ((keep_compiler)) || tools=$work/tools
    step "fetching the compiler for $arch" fetch_tools
    drop_superseded "$tools"
  fi
  unset CFLAGS CPPFLAGS LDFLAGS LIBS CPATH LIBRARY_PATH PKG_CONFIG_PATH AR LD NM RANLIB STRIP
  export PATH=$tools/bin:$PATH CC=$host-gcc CXX=$host-g++ PKG_CONFIG_LIBDIR=/nowhere
}
