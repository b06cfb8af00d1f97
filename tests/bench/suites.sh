# shellcheck shell=bash
for name in one-machine hosts conclusions; do
  suite "bench/$name" 180 "$TEST_SOURCE/tests/bench/$name"
done
