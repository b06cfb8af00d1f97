# shellcheck shell=bash
suite gpu/probe 180 "$TEST_SOURCE/tests/gpu/probe-tests"
suite gpu/topology 180 "$TEST_SOURCE/tests/gpu/topology-tests"
if [[ -x tests/gpu/host-tests ]]; then
  # The trials of a NIC need a shared endpoint, which TCP does not have.
  suite gpu/host 60 FI_PROVIDER=shm tests/gpu/host-tests '--gtest_filter=-OnGpu.*'
  on_gpu=(tests/gpu/host-tests '--gtest_filter=OnGpu.*')
  suite gpu/nvidia/stream 60 LD_LIBRARY_PATH="$TEST_BUILD/tests/gpu/.libs" "${on_gpu[@]}"
  suite gpu/amd/stream 60 LD_PRELOAD="$TEST_BUILD/tests/gpu/.libs/libamdhip64.so.6" "${on_gpu[@]}"
  optional_suite gpu/real/stream 60 "${on_gpu[@]}"
  suite gpu/startup 180 "$TEST_SOURCE/tests/gpu/startup-tests"
  suite gpu/profiles 180 "$TEST_SOURCE/tests/gpu/profile-tests"
  suite providers/rules 180 "$TEST_SOURCE/tests/gpu/provider-tests"
else
  for name in gpu/{host,startup,profiles} providers/rules; do skip "$name" "needs GoogleTest"; done
fi

# shellcheck source=tests/support/rigs.sh
source "$TEST_SOURCE/tests/support/rigs.sh"
rig_suite providers/efa p5en tests/gpu/start-plugin "$TEST_SOURCE/tests/gpu/efa-tests"

# device_suite NAME FILTER [VARIABLE=VALUE]...: on the stand-in driver that `stand_in` names. With
# none it runs on the machine's own GPU, and only when asked for.
device_suite() {
  local declare=optional_suite preload=$TEST_BUILD/.libs/libweft-shim.so
  [[ -z $stand_in ]] || declare=suite preload+=" $TEST_BUILD/tests/gpu/.libs/$stand_in"
  if [[ -x tests/gpu/mpi-tests ]]; then
    $declare "gpu/$1" 180 TEST_PRELOAD="$preload" STAND_IN_GPUS=0000:10:00.0,0000:20:00.0 "${@:3}" \
      "$TEST_SOURCE/tests/functional/mpi-run" 2 "$2" gpu
  else
    skip "gpu/$1" "needs Open MPI and GoogleTest"
  fi
}

# What arrives stays invisible until it is flushed through the rail that wrote it.
late=(SHIM_HMEM=1 SHIM_LATE_MS=600000)
write_rails=("${late[@]}" SHIM_PROFILE=efa SHIM_NICS=4 WEFT_RAILS=4 WEFT_CARRIER=write)
tagged_rails=("${late[@]}" SHIM_PROFILE=cxi SHIM_NICS=2 WEFT_RAILS=2 WEFT_CARRIER=tagged)

stand_in=libcuda.so.1
device_suite nvidia/write 'GpuDirect.*:GpuGuest.*' "${write_rails[@]}"
device_suite nvidia/tagged 'GpuDirect.*' "${tagged_rails[@]}"
device_suite nvidia/old-cxi GpuDirect.SizesFromGpuToGpu "${tagged_rails[@]}" SHIM_VERSION=1.22 \
  FI_PROVIDER=cxi FI_MR_CACHE_MONITOR=disabled FI_CXI_RX_MATCH_MODE=hardware
device_suite nvidia/verbs 'GpuDirect.*:GpuOverVerbs.*' "${late[@]}" SHIM_PROFILE=verbs
device_suite nvidia/standby 'GpuStandby.*' "${late[@]}" SHIM_PROFILE=cxi SHIM_NICS=2 WEFT_RAILS=1
device_suite nvidia/flush 'GpuFlush.*' "${late[@]}" SHIM_PROFILE=efa
device_suite nvidia/tcp 'NoGpuDirect.*'
stand_in=libamdhip64.so.6
device_suite amd 'GpuDirect.*:GpuGuest.*' "${late[@]}" SHIM_PROFILE=efa-direct
device_suite amd/opx 'GpuOverOpx.*' SHIM_HMEM=1 SHIM_PROFILE=opx SHIM_NICS=2 WEFT_RAILS=1
stand_in=
device_suite real/write 'GpuDirect.*:GpuGuest.*' "${write_rails[@]}"
device_suite real/tagged 'GpuDirect.*' "${tagged_rails[@]}"
device_suite real/tcp 'NoGpuDirect.*'

if [[ -x tests/nccl/cases ]]; then
  optional_suite gpu/real/nccl 400 "$TEST_SOURCE/tests/gpu/nccl-tests"
fi
