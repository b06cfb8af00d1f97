# Amazon EC2 P5en: 16 EFA NICs.
weft-profile 2
provider efa
machine p5en.48xlarge

latency 35us
speed 200G  # older drivers, and libfabric before 2.0, report another
# The NIC refuses to promise the order of each 128 bytes, but according to AWS only because it may
# write the same bytes twice. That does LL and LL128 no harm.
write-order assume
set NCCL_BUFFSIZE=8M
set NCCL_P2P_NET_CHUNKSIZE=512K
set NCCL_NVLS_CHUNKSIZE=512K
set NCCL_NVLSTREE_MAX_CHUNKSIZE=512K
set NCCL_NET_FORCE_FLUSH=0  # NCCL before 2.19 would flush though these GPUs need none
set NCCL_NETDEVS_POLICY=max:1
