# shellcheck shell=bash

# As many schedules as fit in a minute of processor time, unless a count is given.
suite simulation/schedules $((300 + ${TEST_SIMULATIONS:-0} / 100)) tests/simulation/simulate \
  "${TEST_SEED:-1}" "${TEST_SIMULATIONS:-1000000}" $((${TEST_SIMULATIONS:-0} ? 100000 : 60))
suite simulation/planted-faults 400 "$TEST_SOURCE/tests/simulation/planted-faults"
