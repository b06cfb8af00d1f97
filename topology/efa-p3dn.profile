# Amazon EC2 P3dn, which has the first generation of EFA.
weft-profile 2
provider efa
machine p3dn.24xlarge

latency 150us
