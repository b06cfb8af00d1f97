# shellcheck shell=bash
# shellcheck source=tests/support/rigs.sh
source "$TEST_SOURCE/tests/support/rigs.sh"

# onesided_suite NAME RIG RANKS CASES [VARIABLE=VALUE]...: CASES is like v17_host or v*_gpu.
onesided_suite() {
  rig_suite "onesided/$1" "$2" tests/functional/mpi-tests "${@:5}" \
    "$TEST_SOURCE/tests/functional/mpi-run" "$3" "OneSided*/$4"
}

# onesided_cases NAME RIG FILTER [VARIABLE=VALUE]...: cases that make their own processes.
onesided_cases() {
  rig_suite "onesided/$1" "$2" tests/onesided/process-tests GTEST_FILTER="$3" "${@:4}" \
    "$TEST_SOURCE/tests/support/each-case" 1 tests/onesided/process-tests
}

onesided_suite host/tables net 2 'v*_host'
onesided_suite host/four-ranks tcp2 4 v17_host WEFT_LANES=2
onesided_suite host/tagged net 2 v17_host WEFT_CARRIER=tagged
onesided_suite host/encrypted net 2 v17_host WEFT_ENCRYPT=on
onesided_suite host/rails efa 2 v17_host SHIM_NICS=2 WEFT_RAILS=2
onesided_suite host/p5 p5 2 v17_host SOFTEFA_NICS=2 WEFT_RAILS=2
onesided_cases dead-target net 'OneSidedDeadTarget.*'
onesided_cases contexts net 'OneSidedContexts.*'
onesided_cases costs/p5 p5 'OneSidedCost.*'
onesided_cases costs/p5en p5en 'OneSidedCost.*'
onesided_cases set-up efa 'OneSidedTables*' SHIM_NICS=2

# GPU segments: staged through the host on tcp, and reached directly by an emulated NIC.
stand_in_gpus=("LD_LIBRARY_PATH=$TEST_BUILD/tests/gpu/.libs" "STAND_IN_GPUS=0000:10:00.0,0000:20:00.0")
onesided_suite stand-in/staged net 2 v17_gpu "${stand_in_gpus[@]}"
onesided_suite stand-in/direct efa 2 v17_gpu "${stand_in_gpus[@]}" SHIM_HMEM=1
onesided_suite stand-in/gdrcopy net 2 v17_gpu "${stand_in_gpus[@]}" STAND_IN_GDRCOPY=1000000
onesided_cases stand-in/driver net 'OneSidedDriver.*' "${stand_in_gpus[@]}"
if nvidia-smi -L &>/dev/null || [[ -e /dev/kfd ]]; then
  onesided_suite gpu/staged net 2 'v*_gpu'
  onesided_suite gpu/four-ranks net 4 v17_gpu
  onesided_suite gpu/direct efa 2 v17_gpu SHIM_HMEM=1
else
  skip onesided/gpu "needs a GPU"
fi
