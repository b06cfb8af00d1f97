# Amazon EC2 P5 and P5e: 32 EFA NICs, two to a card.
weft-profile 2
provider efa
machine p5.48xlarge
machine p5e.48xlarge

latency 75us
rail-order alternate
set NCCL_BUFFSIZE=8M
set NCCL_P2P_NET_CHUNKSIZE=512K
set NCCL_NVLS_CHUNKSIZE=512K
set NCCL_NVLSTREE_MAX_CHUNKSIZE=512K
set NCCL_NET_FORCE_FLUSH=0  # NCCL before 2.19 would flush though these GPUs need none
