# shellcheck shell=bash
for name in settings usage check cluster bench stats why recorder monitoring install loading run limits; do
  suite "tools/$name" 180 "$TEST_SOURCE/tests/tools/$name"
done
suite tools/cabling 360 "$TEST_SOURCE/tests/tools/cabling"
suite tools/why-jobs $((60 + 30 * ${TEST_DIAGNOSES:-7})) "$TEST_SOURCE/tests/tools/why-jobs"
if [[ -x tests/tools/wire-tests ]]; then
  suite tools/wire 180 "$TEST_SOURCE/tests/support/each-case" 2 tests/tools/wire-tests
else
  skip tools/wire "needs GoogleTest"
fi
