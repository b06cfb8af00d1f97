# shellcheck shell=bash
# Real NCCL on a GPU. TEST_NCCL lists the NCCL libraries to try, with colons between; by default it
# is the one that the programs were linked with.

nccl_launch=$TEST_SOURCE/tests/nccl/launch

nccl_version() { grep -aom1 'NCCL version [0-9][0-9.]*' "$1" | cut -d ' ' -f 3; }

# at_least OLDEST VERSION
at_least() { printf '%s\n' "$1" "$2" | sort --check=quiet --version-sort; }

has_torch() { python3 -c 'import importlib.util as u; exit(not u.find_spec("torch"))' 2>/dev/null; }

# nccl_suites LIBRARY RANKS QUEUES: the GPU's hardware queues are CUDA's "default", or a number.
nccl_suites() {
  local version name queues=(--unset=CUDA_DEVICE_MAX_CONNECTIONS)
  [[ $3 == default ]] || queues=("CUDA_DEVICE_MAX_CONNECTIONS=$3")
  local run=(160 "TEST_PRELOAD=$1 ${TEST_PRELOAD-}" env "${queues[@]}" "$nccl_launch" "$2")
  version=$(nccl_version "$1")
  name=nccl/$version/$2-ranks/queues-$3
  suite "$name/ring" "${run[@]}" tests/nccl/ring
  suite "$name/cases" "${run[@]}" tests/nccl/cases
  if [[ $(cat tests/nccl/device-put.version 2>/dev/null) == "$version" ]]; then
    suite "$name/device-put" "${run[@]}" tests/nccl/device-put
    if at_least 2.30.4 "$version"; then
      suite "$name/device-put-pieces" "${run[@]}" tests/nccl/device-put pieces
    else
      skip "$name/device-put-pieces" "NCCL puts to a window of several allocations only from 2.30.4 on"
    fi
  else
    skip "$name/device-put" "needs nvcc, and the device headers of this very NCCL (2.28.7 or later)"
  fi
  if at_least 2.27 "$version"; then
    suite "$name/window" "${run[@]}" tests/nccl/window
  else
    skip "$name/window" "NCCL has windows only from 2.27 on"
  fi
  if at_least 2.30.7 "$version"; then
    suite "$name/host-put" "${run[@]}" tests/nccl/host-put
  else
    skip "$name/host-put" "NCCL takes ncclPutSignal from a plugin only from 2.30.7 on"
  fi
  if has_torch; then
    suite "$name/pytorch" "${run[@]}" python3 "$TEST_SOURCE/tests/nccl/training.py"
    suite "$name/why" "${run[@]}" python3 "$TEST_SOURCE/tests/nccl/late_rank.py"
  else
    skip "$name/pytorch" "needs PyTorch with CUDA"
  fi
}

# collnet_suites LIBRARY HOSTS RANKS_PER_HOST
collnet_suites() {
  local version name
  local run=(160 "TEST_PRELOAD=$1 ${TEST_PRELOAD-}" env NCCL_COLLNET_ENABLE=1 "TEST_RANKS_PER_HOST=$3")
  local launch=("$nccl_launch" $(($2 * $3)))
  version=$(nccl_version "$1")
  name=nccl/$version/collnet/$2-hosts-of-$3
  if ! at_least 2.28 "$version"; then
    skip "$name" "NCCL takes Weft's CollNet only from 2.28 on"
  elif (($(nvidia-smi -L | wc -l) < $3)) && ! at_least 2.30.7 "$version"; then
    skip "$name" "needs $3 GPUs, or NCCL 2.30.7 or later"
  else
    suite "$name/pinned" "${run[@]}" WEFT_PATH_CLASS=10ms "${launch[@]}" \
      tests/nccl/cases --gtest_filter='Operations.*'
    if (($3 > 1)); then
      # NCCL offers its chain only on some hosts, and tells of a death only the ranks that use the network.
      suite "$name/by-default" "${run[@]}" "${launch[@]}" \
        tests/nccl/cases --gtest_filter='-Failures.RankKilled*'
    else
      suite "$name/forced" "${run[@]}" NCCL_ALGO=allreduce:CollnetChain "${launch[@]}" \
        tests/nccl/cases --gtest_filter='Operations.*:Lifetimes.FirstCollectiveInAGraphCapture'
      suite "$name/measured" "${run[@]}" "${launch[@]}" tests/nccl/cases
    fi
    if has_torch; then
      suite "$name/tensor-parallel" "${run[@]}" WEFT_PATH_CLASS=1ms "${launch[@]}" \
        python3 "$TEST_SOURCE/tests/nccl/tensor_parallel.py"
    else
      skip "$name/tensor-parallel" "needs PyTorch with CUDA"
    fi
  fi
}

# profiler_suites NETWORK eager|graphs
profiler_suites() {
  local pair
  for pair in none:healthy idle:healthy skip:skipped skip-group:skipped count:mismatch type:mismatch \
    slow-host:late slow-gpu:gpu-slow stuck-gpu:gpu-stuck; do
    suite "nccl/profiler/$1/$2/${pair%:*}" 150 "$TEST_SOURCE/tests/nccl/profiler" "$@" "${pair%:*}" "${pair#*:}"
  done
}

if ! nvidia-smi -L &>/dev/null; then
  skip nccl/all "needs an NVIDIA GPU"
elif [[ ! -x tests/nccl/cases ]]; then
  skip nccl/all "needs the CUDA Toolkit, NCCL, Open MPI and GoogleTest"
else
  IFS=: read -r -a nccl_libraries <<<"${TEST_NCCL:-$(ldd tests/nccl/ring | awk '/libnccl/ { print $3 }')}"
  for nccl_library in "${nccl_libraries[@]}"; do
    for nccl_queues in default 1; do
      nccl_suites "$nccl_library" 2 "$nccl_queues"
      nccl_suites "$nccl_library" 4 "$nccl_queues"
    done
    collnet_suites "$nccl_library" 2 1
    collnet_suites "$nccl_library" 4 1
    collnet_suites "$nccl_library" 2 2
  done
fi

if ! nvidia-smi -L &>/dev/null; then
  skip nccl/profiler/all "needs an NVIDIA GPU"
elif ! has_torch; then
  skip nccl/profiler/all "needs PyTorch with CUDA"
else
  for nccl_network in Libfabric Socket; do
    profiler_suites "$nccl_network" eager
    profiler_suites "$nccl_network" graphs
  done
fi

if [[ -x tests/nccl/ring-rccl && -e /dev/kfd ]]; then
  suite nccl/rccl/ring 160 "$nccl_launch" 2 tests/nccl/ring-rccl
else
  skip nccl/rccl/ring "needs an AMD GPU, HIP and RCCL"
fi
