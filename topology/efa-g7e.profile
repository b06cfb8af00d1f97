# Amazon EC2 G7e, in the sizes that have EFA.
weft-profile 2
provider efa
machine g7e.8xlarge
machine g7e.12xlarge
machine g7e.24xlarge
machine g7e.48xlarge

latency 35us
set NCCL_BUFFSIZE=8M
set NCCL_P2P_NET_CHUNKSIZE=512K
