# shellcheck shell=bash
# start_two_ranks [VARIABLE=VALUE]... [LAUNCHER...]: a ring-job on loopback that lasts as long as the
# case. Its pids are in `ranks`, and its logs in 0.err and 1.err.
start_two_ranks() {
  local rank handles
  handles=$(mktemp -d)
  ranks=()
  end_jobs_on_exit
  for rank in 0 1; do
    env RANK=$rank FI_PROVIDER=net,tcp "$@" ring-job "$handles" 2 1 >/dev/null 2>"$rank.err" &
    ranks+=($!)
  done
  eventually test -e "$handles/running.0" -a -e "$handles/running.1"
}
