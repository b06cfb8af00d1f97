# shellcheck shell=bash
# For scripts whose steps are long and silent.

# start_progress WHAT: says WHAT, and again every 15 s until stop_progress or the script's end.
start_progress() {
  local start=$SECONDS owner=$BASHPID
  echo "..  $1"
  while sleep 15 &>/dev/null && kill -0 "$owner" 2>/dev/null; do
    echo "..  $1, $((SECONDS - start)) s so far"
  done &
  progress=$!
}

stop_progress() {
  kill "$progress" 2>/dev/null || true
  wait "$progress" 2>/dev/null || true
}
