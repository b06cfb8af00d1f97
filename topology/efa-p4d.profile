# Amazon EC2 P4d and P4de on EFA. p4d.profile has their PCI tree, which holds on any provider.
weft-profile 2
provider efa
machine p4d.24xlarge
machine p4de.24xlarge

latency 75us
set NCCL_BUFFSIZE=8M
set NCCL_P2P_NET_CHUNKSIZE=512K
