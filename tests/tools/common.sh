# shellcheck shell=bash
# What the tests of the command share.
source "$TEST_SOURCE/tests/support/tap.sh"

PATH=$TEST_BUILD:$TEST_BUILD/tests/tools:$PATH:/usr/sbin:/sbin
unset "${!WEFT_@}" "${!OFI_NCCL_@}" "${!SLURM_@}" NCCL_DEBUG NCCL_NET
export XDG_STATE_HOME=$TMPDIR/state # which holds the default directory for dumps
cd "$TMPDIR" || exit
command -v jq >/dev/null || { skip_check "(the suite)" "needs jq" && finish_checks; }

fail() {
  echo "$*"
  tail -n 40 out err 2>/dev/null
  exit 1
}

# exits STATUS [VARIABLE=VALUE]... COMMAND...: leaves what it prints in the files `out` and `err`.
exits() {
  local status=0
  env "${@:2}" >out 2>err || status=$?
  ((status == $1)) || fail "'${*:2}' exited with $status, not $1"
}

# has FILE REGEX
has() { grep -Eq -- "$2" "$1" || fail "$1 has no line like: $2"; }
lacks() { ! grep -Eq -- "$2" "$1" || fail "$1 has a line like: $2"; }

# holds [JQ-OPTION]... CONDITION: of the JSON in `out`.
holds() { [[ $(jq "$@" out) == true ]] || fail "it does not hold that ${*: -1}"; }

# eventually COMMAND...
eventually() {
  local deadline=$((SECONDS + 60))
  until "$@"; do
    ((SECONDS < deadline)) || fail "it never came about that: $*"
    sleep 0.05
  done
}

# Each start of the command sleeps for 0.2 s in libraries that Debian's libfabric loads. So a case
# that runs under `together` may put a step `aside`, to run meanwhile in a directory of its own.
aside() {
  [[ ${together-} ]] || fail "aside needs together"
  (cd "$(mktemp -d)" && "$@") &
  asides+=($!)
}

together() {
  local together=1 asides=() pid
  "$@"
  for pid in "${asides[@]}"; do wait "$pid"; done
}

# Ends the background jobs of the case that calls it, when the case ends.
end_jobs_on_exit() { trap 'kill -KILL $(jobs -p) 2>/dev/null || true' EXIT; }

listens() { grep -q "@weft/.*/$1/" /proc/net/unix; }

# The first lines of a made-up report, for fake-job.
report_head() { printf '%b\n' 'process\there\t1\t-1\t\t0\t0' "device\t$1\t0\t0"; }

# awaited_peers COUNT MILLISECONDS: the lines of so many peers, which are silent for so long.
awaited_peers() {
  seq "$1" | awk -v OFS='\t' -v silence="$2" -v zeros="$(printf '\t0%.0s' {1..18})" '{
    print "peer", "some-host", $1, -1, "", "", 0, 0, 0, 0, "-" zeros
    print "await", "efa0", "some-host", $1, "receive", silence }'
}

# The same as `check`, for a case that makes interfaces or namespaces.
check_isolated() {
  if [[ ${TEST_ISOLATED-} ]]; then check "$@"; else skip_check "$1" "needs network namespaces"; fi
}
