# shellcheck shell=bash
for layer in wire coding link message; do
  if [[ -x tests/unit/$layer-tests ]]; then
    suite "unit/$layer" 60 "tests/unit/$layer-tests"
  else
    skip "unit/$layer" "needs GoogleTest"
  fi
done
