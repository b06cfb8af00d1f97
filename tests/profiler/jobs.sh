# shellcheck shell=bash
# Starts the made-up jobs of job.cc.
source "$TEST_SOURCE/tests/tools/common.sh"
PATH=$TEST_BUILD/tests/profiler:$PATH

# in_host RANK COMMAND...: a test that has several hosts replaces it.
in_host() { exec "${@:2}"; }

all_faulted() { [[ $(find . -maxdepth 1 -name 'faulted.*' | wc -l) == "$ranks" ]]; }

# start_job SEED [NAME=VALUE]...: in the present directory, where each rank leaves a log. It returns
# when the fault has had its effect, and sets `ranks`, `fault`, `victim`, `verdict`, `job` and `pids`.
# shellcheck disable=SC2034
start_job() {
  local rank
  read -r ranks fault victim verdict < <(profiled-job plan "$@")
  job=job$BASHPID
  pids=()
  end_jobs_on_exit
  for ((rank = 0; rank < ranks; ++rank)); do
    in_host "$rank" env RANK="$rank" SLURM_JOB_ID="$job" profiled-job . "$@" &>"log.$rank" &
    pids+=($!)
  done
  eventually all_faulted
}

# Whether the JSON in `out` blames nobody, and says that kernel times are missing.
asks_for_times() {
  [[ $(jq '.verdict == "unknown" and [.findings[].processes[]] == [] and
    any(.findings[0].evidence[]; contains("WEFT_KERNEL_TIMES=1"))' out) == true ]]
}

# Whether the JSON in `out` has the job's verdict, and names its victim and nobody else.
is_right() {
  [[ $(jq --arg verdict "$verdict" --argjson victim "$victim" '.verdict == $verdict and
    ([.findings[].processes[].rank] | unique) == (if $verdict == "healthy" then [] else [$victim] end)' out) == true ]]
}
