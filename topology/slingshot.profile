# HPE Slingshot, on any machine: what HPE's guide and the large sites' guides agree on.
weft-profile 2
provider cxi

set NCCL_CROSS_NIC=1                # the network has no rails: any NIC reaches any other as well
set NCCL_NET_GDR_LEVEL=PHB          # a NIC and its GPU often meet only at the CPU
set FI_CXI_DISABLE_HOST_REGISTER=1  # or cxi calls the GPU's driver as it polls, and can deadlock
set FI_CXI_RX_MATCH_MODE=hybrid     # or the job ends when the NIC runs out of match entries
set FI_CXI_DEFAULT_TX_SIZE=2048
