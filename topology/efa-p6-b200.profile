# Amazon EC2 P6-B200, which has two GPUs and two NICs under each switch. efa-p6.profile has the rest.
weft-profile 2
provider efa
machine p6-b200.*

set NCCL_NETDEVS_POLICY=max:1
