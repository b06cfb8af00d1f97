# shellcheck shell=bash
# For test scripts to source: it prints their results as TAP.

tap_count=0
tap_status=0

# check NAME COMMAND...: passes if the command does. It runs in a subshell under `set -e`, and its
# output is shown only on failure.
check() {
  local name=$1 output status
  shift
  output=$(
    set -e
    "$@" 2>&1
  )
  status=$?
  if ((status == 0)); then
    echo "ok $((++tap_count)) - $name"
  else
    echo "not ok $((++tap_count)) - $name"
    echo "#   ${output//$'\n'/$'\n'#   }"
    tap_status=1
  fi
}

# skip_check NAME REASON
skip_check() {
  echo "ok $((++tap_count)) - $1 # SKIP $2"
}

finish_checks() {
  echo "1..$tap_count"
  exit "$tap_status"
}

# The same as `check`, for a case that makes an emulated wire.
check_on_wire() {
  if [[ ${TEST_ISOLATED-} && -w /dev/net/tun ]]; then
    check "$@"
  else
    skip_check "$1" "needs network namespaces and /dev/net/tun"
  fi
}
