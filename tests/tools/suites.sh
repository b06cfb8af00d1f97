# shellcheck shell=bash
for name in settings usage check cluster bench stats why install loading run; do
  suite "tools/$name" 180 "$TEST_SOURCE/tests/tools/$name"
done
