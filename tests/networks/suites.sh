# shellcheck shell=bash
# shellcheck source=tests/support/rigs.sh
source "$TEST_SOURCE/tests/support/rigs.sh"

# A network spends its time waiting for slow links, so many run at once.
networks=(TEST_CASE_SECONDS=400 "$TEST_SOURCE/tests/support/each-case" "${TEST_JOBS:-20}"
  tests/networks/network-tests)

count=${TEST_NETWORKS:-11}
seconds=$((240 + 15 * count)) rig_suite networks "${TEST_RIG:-net}" tests/networks/network-tests \
  TEST_NETWORKS="$count" "${networks[@]}"

count=${TEST_NETWORKS:-200}
choose_rig "${TEST_RIG:-net}"
optional_suite measure/networks $((240 + 60 * count)) "${rig[@]}" TEST_TIMED=1 \
  TEST_NETWORKS="$count" "${networks[@]}"
