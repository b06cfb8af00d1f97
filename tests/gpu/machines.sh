# shellcheck shell=bash
# Imaginary machines for the scripts here: hwloc descriptions, stand-in GPUs, emulated NICs, sysfs.
source "$TEST_SOURCE/tests/support/tap.sh"
unset NCCL_NET NCCL_NET_PLUGIN NCCL_PROTO NCCL_TOPO_FILE

# on_machine [VARIABLE=VALUE]... COMMAND...: `gpu` (nvidia, amd or none) picks the driver, and the
# NICs are emulated if SHIM_PROFILE is set. Sets `output` (both streams) and `status`.
on_machine() {
  local preload=$TEST_BUILD/.libs/libweft-shim.so
  case ${gpu:-nvidia} in
    nvidia) preload+=" $TEST_BUILD/tests/gpu/.libs/libcuda.so.1" ;;
    amd) preload+=" $TEST_BUILD/tests/gpu/.libs/libamdhip64.so.6" ;;
  esac
  status=0
  # libfabric 2.x starts in a fifth of the time that 1.17 takes.
  [[ ! -e ${TEST_LIBFABRIC2-}/libfabric.so.1 ]] || set -- LD_LIBRARY_PATH="$TEST_LIBFABRIC2" "$@"
  # The machine's real GPUs, if it has any, are hidden.
  output=$(env LD_PRELOAD="$preload" CUDA_VISIBLE_DEVICES= "$@" 2>&1) ||
    status=$?
  echo "$output"
}

# start [VARIABLE=VALUE]...: the library, as NCCL starts it. start_plugin.cc says what it prints.
start() {
  on_machine "$@" tests/gpu/start-plugin
  equal "$status" 0
}

# variables_set [PREFIX]: those that the last `start` set, on one line, less those that are set on
# every machine.
variables_set() {
  grep -Ev '^set: (NCCL_SYM_GIN_KERNELS_ENABLE|FI_(TCP|NET)_(STAGING_SBUF|MAX_RX)_SIZE)=' <<<"$output" |
    sed -n "s/^set: \(${1-}\)/\1/p" | paste -sd' '
}

has() { grep -qE -- "$1" <<<"$output" || { echo "expected: $1" && false; }; }
lacks() { ! grep -qE -- "$1" <<<"$output" || { echo "did not expect: $1" && false; }; }
equal() { [[ $1 == "$2" ]] || { echo "expected '$2', not '$1'" && false; }; }

# json FILTER: applies it to the JSON in `output`, which may have lines of complaint around it.
json() { sed -n '/^{/,/^}/p' <<<"$output" | jq --raw-output --compact-output "$1"; }

# The parts of an hwloc description. Each takes the text of what it holds.
pci() { echo "<object type=\"PCIDev\" pci_busid=\"0000:$1.0\" pci_type=\"$2 [0000:0000] 00\"/>"; }
gpu_at() { pci "$1" '0302 [10de:2330]'; }
nic_at() { pci "$1" '0200 [1d0f:efa1]'; }
other_nic_at() { pci "$1" '0200 [1d0f:ec20]'; }

bridge() {
  echo "<object type=\"Bridge\" bridge_type=\"1-1\" depth=\"1\" bridge_pci=\"0000:[00-ff]\"" \
    "pci_busid=\"0000:$1.0\" pci_type=\"0604 [1000:c010] [0000:0000] 00\">${*:2}</object>"
}

# switch_at BUS DEVICE...: an upstream port, and a downstream port for each device.
switch_at() {
  local ports=() device
  for device in "${@:2}"; do ports+=("$(bridge "$1:$((10 + ${#ports[@]}))" "$device")"); done
  bridge "$1:00" "${ports[@]}"
}

# root_port BUS DEVICE
root_port() { bridge "$1:1f" "$2"; }

# describe NAME NODE0 NODE1: makes hwloc see a machine with these devices on its two NUMA nodes.
describe() {
  local name=$1 node sets
  export HWLOC_XMLFILE=$TMPDIR/machine.xml
  {
    echo '<?xml version="1.0" encoding="UTF-8"?>'
    echo '<!DOCTYPE topology SYSTEM "hwloc2.dtd">'
    echo '<topology version="2.0">'
    echo "<object type=\"Machine\" os_index=\"0\"$(printf ' %s="0x3"' {,complete_,allowed_}{cpu,node}set)>"
    echo "<info name=\"DMIProductName\" value=\"$name\"/>"
    for node in 0 1; do
      shift
      sets="os_index=\"$node\"$(printf " %s=\"0x$((1 << node))\"" {,complete_}{cpu,node}set)"
      echo "<object type=\"Package\" $sets><object type=\"NUMANode\" $sets/><object type=\"PU\" $sets/>"
      [[ -z $1 ]] || echo "<object type=\"Bridge\" bridge_type=\"0-1\" depth=\"0\"" \
        "bridge_pci=\"0000:[00-ff]\">$1</object>"
      echo '</object>'
    done
    echo '</object></topology>'
  } >"$HWLOC_XMLFILE"
}

# visible_gpus BUS:SLOT... and visible_nics BUS:SLOT...: what the drivers show to the process.
bus_ids() { printf '0000:%s.0\n' "$@" | paste -sd,; }
visible_gpus() { STAND_IN_GPUS=$(bus_ids "$@") && export STAND_IN_GPUS; }
visible_nics() {
  SHIM_PCI=$(bus_ids "$@")
  export SHIM_PCI SHIM_NICS=$# SHIM_PROFILE=efa
}

# Eight GPUs and four NICs, with no switch to be seen.
describe_p4d() {
  local bus node=("" "")
  for bus in 10 20 90 a0; do
    node[16#$bus > 127]+=$(other_nic_at $bus:00 && nic_at $bus:1b && gpu_at $bus:1c && gpu_at $bus:1d)
  done
  describe "${1:-p4d.24xlarge}" "${node[@]}"
  visible_gpus {10,20,90,a0}:1{c,d}
  visible_nics {10,20,90,a0}:1b
}

# A switch for each of eight GPUs, and under it a switch of their own for four NICs.
describe_p5() {
  local n node=("" "")
  for n in 1 2 3 4 5 6 7 8; do
    node[n > 4]+=$(root_port ${n}0 "$(switch_at ${n}1 "$(gpu_at ${n}8:00)" "$(other_nic_at ${n}9:00)" \
      "$(switch_at ${n}2 "$(nic_at ${n}3:00)" "$(nic_at ${n}4:00)" "$(nic_at ${n}5:00)" "$(nic_at ${n}6:00)")")")
  done
  describe p5.48xlarge "${node[@]}"
  visible_gpus {1..8}8:00
  visible_nics {1..8}{3..6}:00
}

# Replaces the parts of /sys and /dev that tell of NICs with empty ones, in which checks may write.
# Fails unless the suite is on a host of its own.
own_sysfs() {
  [[ ${TEST_ISOLATED-} ]] || return
  local directory node
  for directory in /sys/class /sys/module /sys/bus /sys/kernel; do
    mount -t tmpfs tmpfs $directory || return
  done
  mkdir -p "$TMPDIR/dev/shm"
  for node in null zero urandom; do
    touch "$TMPDIR/dev/$node" && mount --bind /dev/$node "$TMPDIR/dev/$node" || return
  done
  ln -s /proc/self/fd "$TMPDIR/dev/fd"
  mount --rbind "$TMPDIR/dev" /dev
}

clear_sysfs() { rm -rf /sys/{class,module,bus,kernel}/* /dev/{infiniband,cxi0,kdreg2}; }

# rdma_card NAME VENDOR DEVICE [STATE]
rdma_card() {
  local directory=/sys/class/infiniband/$1
  mkdir -p "$directory"/{device,ports/1} /dev/infiniband
  echo "$2" >"$directory/device/vendor"
  echo "$3" >"$directory/device/device"
  echo "${4:-4: ACTIVE}" >"$directory/ports/1/state"
}
efa_card() { rdma_card rdmap16s27 0x1d0f 0xefa1; }
verbs_card() { rdma_card mlx5_0 0x15b3 0x1021 "$@"; }
cxi_card() { mkdir -p /sys/class/cxi/cxi0 && touch /dev/cxi0; }

# check_with_sysfs NAME COMMAND...: a check that starts from a host with no NIC and no module.
check_with_sysfs() {
  [[ ${sysfs-} ]] || if own_sysfs; then sysfs=own; else sysfs=shared; fi
  if [[ $sysfs == own ]]; then
    check "$@"
    clear_sysfs
  else
    skip_check "$1" "needs a mount namespace"
  fi
}
