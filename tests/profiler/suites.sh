# shellcheck shell=bash
if [[ -x tests/profiler/table-tests ]]; then
  suite profiler/tables 120 "$TEST_SOURCE/tests/support/each-case" 2 tests/profiler/table-tests
else
  skip profiler/tables "needs GoogleTest"
fi
suite profiler/views 180 "$TEST_SOURCE/tests/profiler/views"
suite profiler/hosts 180 "$TEST_SOURCE/tests/profiler/hosts"
suite profiler/seeded 180 "$TEST_SOURCE/tests/profiler/seeded" 1 0 10
suite profiler/seeded-untimed 180 "$TEST_SOURCE/tests/profiler/seeded" 0 0 10
optional_suite profiler/seeded-long 1200 "$TEST_SOURCE/tests/profiler/seeded" 1 "${TEST_SEED:-100}" 200
optional_suite profiler/seeded-trees-long 1200 "$TEST_SOURCE/tests/profiler/seeded" 1 "${TEST_SEED:-100}" 200 trees=1
optional_suite profiler/seeded-untimed-long 1200 "$TEST_SOURCE/tests/profiler/seeded" 0 "${TEST_SEED:-100}" 200
