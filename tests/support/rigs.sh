# shellcheck shell=bash
# The providers that the functional and fault suites run on.

# A longer run, asked for by a count, gets a second more for each schedule or ten cycles or
# peers, and three for each kill.
export TEST_CASE_SECONDS=$((90 + ${TEST_SCHEDULES:-0} + 3 * ${TEST_KILLS:-0} + (${TEST_CYCLES:-0} + ${TEST_PEERS:-0}) / 10))
seconds=$((4 * TEST_CASE_SECONDS))

shim=TEST_PRELOAD=${TEST_SHIM:-$TEST_BUILD/.libs/libweft-shim.so}

on_libfabric2() {
  rig+=("LD_LIBRARY_PATH=${TEST_LIBFABRIC2-}")
  [[ -e ${TEST_LIBFABRIC2-}/libfabric.so.1 ]] || lacking="needs libfabric 2.x in TEST_LIBFABRIC2"
}

# choose_rig NAME: sets `rig` to the variables that select it, and `lacking` to why it cannot run.
choose_rig() {
  lacking=
  case $1 in
    # The system's libfabric. What 1.17 calls net is tcp from 1.18 on.
    net) rig=("FI_PROVIDER=net,tcp") ;;
    # As job scripts name it. Weft then takes the tcp provider alone, which on 1.17 is an older one.
    old-tcp) rig=("FI_PROVIDER=tcp;ofi_rxm") ;;
    shm) rig=(FI_PROVIDER=shm) ;;
    # The same on libfabric 2.x.
    tcp2 | shm2)
      if [[ $1 == tcp2 ]]; then rig=(FI_PROVIDER=tcp); else choose_rig "${1%2}"; fi
      on_libfabric2
      ;;
    # The real efa provider on the software device: that of libfabric 2.x, or the system's.
    p4d | p5 | p5en | p4d-system | p5-system | p5en-system)
      # With queues of their usual depth, an endpoint of the efa fabric fills 130 MB as it opens.
      rig=(FI_EFA_TX_SIZE=128 FI_EFA_RX_SIZE=512)
      [[ $1 == *-system ]] || on_libfabric2
      rig+=(FI_PROVIDER=efa "SOFTEFA_MACHINE=${1%-system}" "SOFTEFA_REORDER_US=${SOFTEFA_REORDER_US:-50}")
      [[ -e ${TEST_SOFTEFA:-$TEST_BUILD/.libs/libweft-softefa.so} ]] || lacking="needs libibverbs-dev"
      can_isolate || lacking="needs network namespaces"
      ;;
    *) rig=("SHIM_PROFILE=$1" "$shim") ;;
  esac
}

# rig_suite NAME RIG PROGRAM [VARIABLE=VALUE]... COMMAND...
rig_suite() {
  choose_rig "$2"
  [[ -x $3 ]] || lacking="needs ${3##*/}, which is built only with GoogleTest and Open MPI"
  if [[ $lacking ]]; then skip "$1" "$lacking"; else suite "$1" "$seconds" "${rig[@]}" "${@:4}"; fi
}
