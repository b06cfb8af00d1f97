# shellcheck shell=bash disable=SC2034  # the callers use those
# What packaging/build and packaging/check share.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=scripts/progress.sh
source "$root/scripts/progress.sh"
cache=${XDG_CACHE_HOME:-$HOME/.cache}/weft
version=$(sed -n 's/^AC_INIT(\[Weft\], \[\([^]]*\)\].*/\1/p' "$root/configure.ac")
work=$(mktemp -d)
trap 'chmod -R u+w "$work" && rm -rf "$work"' EXIT
export MAKEFLAGS=${MAKEFLAGS:--j$(nproc)}

die() {
  echo "${0#"$root"/}: $*" >&2
  exit 1
}

# step NAME COMMAND...: runs it in an empty directory, and shows its output only on failure.
step() {
  local start=$SECONDS place status
  place=$(mktemp -d "$work/XXXXXX")
  start_progress "$1"
  set +e
  (set -e && cd "$place" && "${@:2}") >"$place.log" 2>&1
  status=$?
  set -e
  stop_progress
  ((status == 0)) || { tail -n 40 "$place.log" | cut -c -400 >&2 && die "$1 failed"; }
  echo "ok  $1 ($((SECONDS - start)) s)"
}

# conda_create PREFIX ARGUMENT...: an environment from conda-forge. The downloads are not kept.
conda_create() {
  local conda
  conda=$(type -P micromamba mamba conda | head -n 1) || true
  [[ $conda ]] || die "this needs micromamba, mamba or conda on PATH, to fetch its tools"
  CONDA_PKGS_DIRS=$work/conda-packages \
    "$conda" create --quiet --yes --prefix "$1" --override-channels --channel conda-forge "${@:2}"
}

# copy_sources DIRECTORY [PATH]...: what the build reads and the paths, without anything that a
# build in the checkout has left. So the state of the checkout does not matter, and does not change.
copy_sources() {
  local folders
  mapfile -t folders < <(sed -n 's,^include \([^/]*\)/.*,./\1,p' "$root/Makefile.am" | sort -u)
  mkdir "$1"
  tar -c -C "$root" --exclude-from <(sed -E '/^(#|$)/d; s,^/,./,; s,/$,,' "$root/.gitignore") \
    ./{configure.ac,Makefile.am,m4,include} "${folders[@]}" "${@:2}" | tar -x -C "$1"
}

# private_apt ARGUMENT...: apt-get with ./sources.list, and all its state here. It needs no root.
private_apt() {
  mkdir -p lists/partial archives/partial && touch status &&
    apt-get -qq -o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=- \
      -o "Dir::State=$PWD" -o "Dir::State::Status=$PWD/status" -o "Dir::Cache=$PWD" "$@"
}

# debian_archive TYPE RELEASE: a line for sources.list, with this machine's mirror. It fails on
# systems other than Debian.
debian_archive() {
  local mirror
  grep -qsx ID=debian /etc/os-release || return
  # shellcheck disable=SC2016  # apt expands it
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' \
    "Release: $(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" | sed -n 1p)
  echo "$1 [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $2 main"
}
