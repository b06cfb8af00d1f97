# shellcheck shell=bash
# shellcheck source=tests/support/rigs.sh
source "$TEST_SOURCE/tests/support/rigs.sh"

# collective_suite NAME RIG FILTER
collective_suite() {
  rig_suite "collective/$1" "$2" tests/collective/collective-tests "$shim" \
    GTEST_FILTER="${GTEST_FILTER:-$3}" WEFT_LANES=0 \
    "$TEST_SOURCE/tests/support/each-case" "${TEST_JOBS:-4}" tests/collective/collective-tests
}

collective_suite tcp2 tcp2 '-*.Measures*'
collective_suite net net 'CollNet.Reduces*'

choose_rig tcp2
optional_suite measure/collnet 120 GTEST_FILTER='*.Measures*' "${rig[@]}" \
  "$TEST_SOURCE/tests/support/each-case" 1 tests/collective/collective-tests
