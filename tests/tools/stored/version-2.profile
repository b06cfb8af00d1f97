weft-profile 2
provider tcp

latency 40us
set NCCL_BUFFSIZE=8M
unset NCCL_NETDEVS_POLICY
