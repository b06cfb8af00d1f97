# shellcheck shell=bash
# shellcheck source=tests/support/rigs.sh
source "$TEST_SOURCE/tests/support/rigs.sh"

# It takes nothing from the rig but the reason why that cannot run.
choose_rig p5en
[[ -x bench/cost-meter ]] || lacking="needs valgrind"
if [[ $lacking ]]; then
  skip costs "$lacking"
else
  suite costs 180 "$TEST_SOURCE/tests/softefa/cost-tests"
fi
