# shellcheck shell=bash
# shellcheck source=tests/support/rigs.sh
source "$TEST_SOURCE/tests/support/rigs.sh"

# mpi_suite NAME RIG RANKS FILTER [VARIABLE=VALUE]... [WRAPPER]
mpi_suite() {
  rig_suite "functional/$1" "$2" tests/functional/mpi-tests "${@:5}" \
    "$TEST_SOURCE/tests/functional/mpi-run" "$3" "$4"
}

suite functional/structure 30 "$TEST_SOURCE/tests/functional/structure"

for name in net tcp2; do
  rig_suite "functional/process/$name" "$name" tests/functional/process-tests \
    "$TEST_SOURCE/tests/support/each-case" 2 tests/functional/process-tests
done

# The full form.
mpi_suite tables net 2 'Connection.*:Transfer.*:BothCarriers.*'
mpi_suite ring net 4 'Ring.*:AllToAll.*'
mpi_suite long/inline net 2 'LongTransfer.*' WEFT_LANES=0
mpi_suite long/workers tcp2 2 'LongTransfer.*' WEFT_LANES=2
mpi_suite long/tagged shm2 2 'LongTransfer.*' WEFT_CARRIER=tagged
mpi_suite all-to-all tcp2 "${TEST_RANKS:-16}" 'AllToAll.*'

# The short form, on every provider and with each carrier that it allows.
short='Connection.*/v12:Transfer.*/v12:LargeMessage.*:Sharing.*:Regions.*:UnlikeEnds.*'
with_rails=$TEST_SOURCE/tests/support/with-rails
for name in net tcp2; do
  mpi_suite "$name/inline" "$name" 2 "$short" WEFT_LANES=0
  mpi_suite "$name/workers" "$name" 2 "$short" WEFT_LANES=2
  mpi_suite "rails/$name" "$name" 2 'Rails.*' WEFT_LANES=2 "$with_rails"
done
mpi_suite packed net 2 "$short" WEFT_ENCRYPT=on WEFT_COMPRESS=on
mpi_suite compressed tcp2 2 "$short" WEFT_COMPRESS=on WEFT_LANES=2
# A script that names rxm and a carrier works, though TCP uses neither.
mpi_suite old-tcp old-tcp 2 "$short" WEFT_CARRIER=tagged
for name in {shm,shm2}/{write,tagged}; do
  mpi_suite "$name" "${name%/*}" 2 "$short" WEFT_CARRIER="${name#*/}"
done
for name in {cxi-writedata,opx,psm3}/{write,tagged} cxi/tagged; do
  mpi_suite "$name" "${name%/*}" 2 "$short:Rails.*" WEFT_CARRIER="${name#*/}" SHIM_NICS=4
done
# Only a p5 or p5en on libfabric 2.x has efa-direct, which the Write carrier then takes.
for name in {p4d,p5,p5en}/{write,tagged} p4d-system/tagged p5-system/write; do
  mpi_suite "$name" "${name%/*}" 2 "$short:Rails.*" WEFT_CARRIER="${name#*/}" SOFTEFA_NICS=4
done

if grep -qs '^0*1 .* lo$' /proc/net/if_inet6; then
  for name in net tcp2; do
    mpi_suite "ipv6/$name" "$name" 2 'Connection.*/v12' NCCL_SOCKET_FAMILY=AF_INET6
  done
else
  skip functional/ipv6 "needs IPv6 on loopback"
fi

# Open MPI sends its own messages through libfabric. It cannot be held to loopback then, so this
# runs only where there is no other interface.
if can_isolate; then
  mpi_suite mpi-on-libfabric net 2 'Connection.*/v12:Sharing.*' OMPI_MCA_pml=cm OMPI_MCA_mtl=ofi \
    'OMPI_MCA_mtl_ofi_provider_include=tcp;ofi_rxm' FI_PROVIDER=net,tcp,ofi_rxm
else
  skip functional/mpi-on-libfabric "needs network namespaces"
fi
