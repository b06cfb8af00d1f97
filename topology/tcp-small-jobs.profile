# With these buffers a small send and receive use the LL protocol, which is quicker. They take 1 MiB
# or more for each peer, so a large job does without.
weft-profile 2
provider tcp
max-ranks 256

set NCCL_ALLOC_P2P_NET_LL_BUFFERS=1
# LL doubles the bytes. With this many on each of two channels, a message still needs no grant.
set NCCL_P2P_LL_THRESHOLD=4096
