# shellcheck shell=bash
if command -v python3 >/dev/null; then
  suite docs 180 python3 "$TEST_SOURCE/tests/docs/pages.py"
else
  skip docs "needs python3"
fi
