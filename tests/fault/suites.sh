# shellcheck shell=bash
# shellcheck source=tests/support/rigs.sh
source "$TEST_SOURCE/tests/support/rigs.sh"

# Most cases spend their time waiting, so several run at once.
fault_tests=("$TEST_SOURCE/tests/support/each-case" "${TEST_JOBS:-4}" tests/fault/fault-tests)

# fault_suite NAME RIG FILTER [VARIABLE=VALUE]...
fault_suite() {
  rig_suite "fault/$1" "$2" tests/fault/fault-tests "$shim" GTEST_FILTER="${GTEST_FILTER:-$3}" \
    "${@:4}" "${fault_tests[@]}"
}

# The TCP providers have an endpoint for each link, and the others one that all peers share.
all='-Schedules.*:ShapedRails.*:SharedEndpoint.*:*Nic.*:Kills.*:LostArrival.*'
all+=':ManyPeers.*:Measured.*:MixedVersions.*:EncryptedOnRdma.*'
fault_suite net net "$all" WEFT_LANES=0
# A firewall meets only Weft's own sockets, so one provider is enough for that. The provider has no
# part in the other two, which are slow.
fault_suite tcp2 tcp2 "$all:Compressed.*:Firewall.*:Ports.AnIdle*:OneSidedSource.*" WEFT_LANES=2
packed=(WEFT_ENCRYPT=on WEFT_COMPRESS=on)
fault_suite packed tcp2 \
  'Failover.*:OneRail.*:OneSidedRail.*:DeadPeer.*:Abort.*:EarlyExit.*:DoneSends.*far*:OneTrip.*' \
  WEFT_LANES=1 "${packed[@]}"
fault_suite schedules/packed net 'Schedules.*' SHIM_NICS=2 "${packed[@]}"
fault_suite old-tcp old-tcp 'DeadPeer.*:*Abort.*:*EarlyExit.*:Strangers.*:Threads.*:Ports.*-Ports.AnIdle*'
# The test library would load a libfabric before the plugin can choose one.
fault_suite versions old-tcp 'MixedVersions.*' TEST_PRELOAD=
fault_suite opx opx 'SharedEndpoint.*'
fault_suite cxi cxi \
  'DeadPeer.*:Abort.*:EarlyExit.*:Teardown.*:SharedEndpoint.*:StayingFlat.*:RunningOut.OfRoom*:*OnRdma.*'

# As for GPU memory, the efa fabric reads whatever does not fit one packet.
reads_early=(FI_EFA_INTER_MIN_READ_MESSAGE_SIZE=8700 FI_EFA_INTER_MAX_MEDIUM_MESSAGE_SIZE=0)
on_efa='DeadPeer.*:SilentPeer.*:Abort.*:EarlyExit.*:Teardown.*:SharedEndpoint.*:StayingFlat.*'
on_efa+=':LostArrival.*:RunningOut.*-*Firewalled*:*NoRailLeft'
for name in p4d p5 p5en; do
  fault_suite "$name" "$name" "$on_efa" SOFTEFA_OLD_KERNEL=1
  # These need no test library, which would empty the provider's queue for the plugin.
  fault_suite "kills/$name" "$name" 'Kills.*' TEST_PRELOAD=
  fault_suite "nics/$name" "$name" '*Nic.*' TEST_PRELOAD= SOFTEFA_NICS=2
  fault_suite "schedules/$name" "$name" 'Schedules.*' SOFTEFA_NICS=2 "${reads_early[@]}"
done
for name in tcp2 p5; do fault_suite "peers/$name" "$name" 'ManyPeers.*-*Place' TEST_PRELOAD=; done
fault_suite peers/p5-system p5-system 'ManyPeers.*Place' TEST_PRELOAD=
fault_suite cycles tcp2 'StayingFlat.*' TEST_CYCLES="${TEST_CYCLES:-10000}"

for name in net/write tcp2/write cxi/tagged; do
  fault_suite "schedules/$name" "${name%/*}" 'Schedules.*' WEFT_CARRIER="${name#*/}" SHIM_NICS=2
done

optional_suite measure/shaped-rails 120 GTEST_FILTER='ShapedRails.*' \
  "$TEST_SOURCE/tests/support/each-case" 1 tests/fault/fault-tests
for name in tcp2 p4d p5; do
  choose_rig "$name"
  optional_suite "measure/neighbours/$name" 120 GTEST_FILTER="${GTEST_FILTER:-Measured.*}" "${rig[@]}" \
    "$TEST_SOURCE/tests/support/each-case" 1 tests/fault/fault-tests
done
