# shellcheck shell=bash
# PyTorch models across an emulated wire, on Weft beside Socket. They print times, and check results.
# They need Python 3.12 or later.

# workload NAME HOSTS RATE ROUND_TRIP COMMAND...
workload() {
  local command=(tests/workloads/on-wire "${@:2:3}" ./weft run -- "${@:5}")
  nvidia-smi -L &>/dev/null || command=(echo "ok 1 - (the suite) # SKIP needs an NVIDIA GPU")
  optional_suite "measure/workloads/$1" 600 "${command[@]}"
}

workloads=$TEST_SOURCE/tests/workloads
workload token-on-2 2 10Gbit/s 1ms python3 "$workloads/token_time.py"
workload token-on-4 4 10Gbit/s 1ms python3 "$workloads/token_time.py"
for workload_rate in 1 10; do
  workload "gradients-at-$workload_rate" 2 "${workload_rate}Gbit/s" 100us python3 "$workloads/gradients.py"
done
workload ddp-at-1 2 1Gbit/s 100us "$workloads/each-host" python3 "$workloads/ddp_step.py" 2 2 \
  NCCL_NET=Socket NCCL_NET=Libfabric
workload ddp-at-10 2 10Gbit/s 100us "$workloads/each-host" python3 "$workloads/ddp_step.py" 3 5 \
  NCCL_NET=Socket NCCL_NET=Libfabric WEFT_PROFILER=0 WEFT_KERNEL_TIMES=1
