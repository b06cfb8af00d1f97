# shellcheck shell=bash
# The real weft-nccl-bench, over stand-ins for the GPU's driver and for NCCL.
source "$TEST_SOURCE/tests/tools/common.sh"

unset "${!STAND_IN_@}" NCCL_NET_PLUGIN NCCL_HOSTID
PATH=$TEST_BUILD/bench:$PATH
stand_in_driver=$TEST_BUILD/tests/gpu/.libs
stand_in_nccl=$TEST_BUILD/tests/bench/.libs
export LD_LIBRARY_PATH=$stand_in_driver:$stand_in_nccl${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
