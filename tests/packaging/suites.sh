# shellcheck shell=bash
# .ci/run and packaging/check build the tarball, and name it in TEST_TARBALL.
optional_suite packaging/binary 180 "$TEST_SOURCE/tests/packaging/binary"
