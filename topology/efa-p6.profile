# Amazon EC2 P6 and whatever follows it. efa-p6-b200.profile and efa-p6e-gb200.profile add to this.
weft-profile 2
provider efa
machine p[6-9]*
machine p[1-9][0-9]*

latency 35us
set NCCL_BUFFSIZE=8M
set NCCL_P2P_NET_CHUNKSIZE=512K
set NCCL_NVLS_CHUNKSIZE=512K
set NCCL_NVLSTREE_MAX_CHUNKSIZE=512K
set NCCL_NET_FORCE_FLUSH=0  # NCCL before 2.19 would flush though these GPUs need none
