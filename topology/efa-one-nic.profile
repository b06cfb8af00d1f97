# Amazon EC2 instances with one EFA NIC, for which AWS keeps NCCL's own sizes.
weft-profile 2
provider efa
machine g5.48xlarge
machine p5.4xlarge

latency 75us
