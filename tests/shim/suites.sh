# shellcheck shell=bash
# shellcheck source=tests/support/rigs.sh
source "$TEST_SOURCE/tests/support/rigs.sh"
# shellcheck source=tests/support/job_scripts.sh
source "$TEST_SOURCE/tests/support/job_scripts.sh"

mpi_run=$TEST_SOURCE/tests/functional/mpi-run

rig_suite shim/self efa tests/shim/self-tests "LD_PRELOAD=${shim#*=}" tests/shim/self-tests
provider_tests=("$TEST_SOURCE/tests/support/each-case" 2 tests/shim/provider-tests)
rig_suite providers/choice efa tests/shim/provider-tests GTEST_FILTER='Providers.*:*Carrier.*' \
  "${provider_tests[@]}"
rig_suite providers/hazards efa tests/shim/provider-tests \
  GTEST_FILTER='-Providers.*:*Carrier.*:UnsolicitedWrites.*' "${provider_tests[@]}"
rig_suite providers/p5en-queue p5en tests/shim/provider-tests GTEST_FILTER='UnsolicitedWrites.*' \
  "${provider_tests[@]}"

job_suite() {
  rig_suite "providers/job/$1" "$2" tests/functional/mpi-tests "${@:3}" \
    "$mpi_run" 2 'Connection.*/v12:Transfer.*/v12:LargeMessage.*-*Describes*'
}
job_suite efa p5en SOFTEFA_NICS=4 "${efa_settings[@]}" OFI_NCCL_PROTOCOL=SENDRECV
job_suite slingshot cxi SHIM_NICS=4 "${slingshot_settings[@]}" 'NCCL_NET=AWS Libfabric'

# roce_suite DECLARER NAME FILTER [VARIABLE=VALUE]...
roce_suite() {
  lacking=$("$TEST_SOURCE/scripts/soft-roce" --check)
  [[ -x tests/functional/mpi-tests ]] || lacking="needs Open MPI and GoogleTest"
  if [[ -z $lacking ]]; then
    "$1" "soft-roce/$2" 1200 'FI_PROVIDER=verbs;ofi_rxm' NCCL_NET=Libfabric TEST_SLOWDOWN=20 \
      FI_OFI_RXM_{MSG_RX_SIZE=64,RX_SIZE=1024,TX_SIZE=1024,BUFFER_SIZE=2048} WEFT_CQ_SIZE=2048 \
      "${@:4}" "$TEST_SOURCE/scripts/soft-roce" "$mpi_run" 2 "$3"
  elif [[ $1 == suite ]]; then
    skip "soft-roce/$2" "$lacking"
  fi
}
for carrier in write tagged; do
  roce_suite suite "$carrier" 'Connection.*/v12:Transfer.*/v12:LargeMessage.*:Sharing.*:Regions.*' \
    WEFT_CARRIER="$carrier"
done
roce_suite suite onesided 'OneSided*/v14_host'
