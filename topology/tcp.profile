# The TCP providers, on any machine. docs/tuning.md gives the cost in memory.
weft-profile 2
provider tcp

set NCCL_P2P_NET_CHUNKSIZE=512K  # a quarter as many messages for a large send
