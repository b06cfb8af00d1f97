// NCCL's tuner tables, versions 3, 5 and 6. A plugin exports version N as `ncclTunerPlugin_vN`.
// The releases that load version 4 load version 3 as well. Only NCCL 2.21 would need version 2, and
// it loses a tuner with its last communicator, after which its ranks may choose differently.
#pragma once

#include "weft/abi/net.h"

namespace weft::abi {

enum class Collective : int { broadcast, reduce, all_gather, reduce_scatter, all_reduce };

// The rows and columns of the table of costs. Newer releases add rows.
enum class Algorithm : int { tree, ring, collnet_direct, collnet_chain, nvls, nvls_tree, pat };
enum class Protocol : int { ll, ll128, simple };

// `costs` is a flat array of microseconds, in which a negative entry is not available. NCCL takes
// the least. It keeps its own number of channels if the tuner leaves that at 0.
template <int V>
struct Tuner {
  const char* name;
  // (context out, communicator id, ranks, hosts, logger, NVLink domains, constants), and before
  // version 5 (ranks, hosts, logger, context out)
  From<V, 5, Call<void**, uint64_t, size_t, size_t, Logger, void*, void*>,
       Call<size_t, size_t, Logger, void**>>
      init;
  // (context, collective, bytes, operations, costs, rows, columns, registered, channels out), in
  // version 3 without `registered`
  From<V, 5, Call<void*, Collective, size_t, int, float*, int, int, int, int*>,
       Call<void*, Collective, size_t, int, float*, int, int, int*>>
      getCollInfo;
  Call<void*> finalize;
  // (context, collective, bytes, algorithm, protocol, channels, chunk size in and out)
  WEFT_ABI_SINCE(6, getChunkSize,
                 Call<void*, Collective, size_t, Algorithm, Protocol, int, size_t*>);
};

// The layouts on 64-bit Linux.
static_assert(sizeof(Tuner<3>) == 32 && sizeof(Tuner<5>) == 32);
static_assert(sizeof(Tuner<6>) == 40 && offsetof(Tuner<6>, getChunkSize) == 32);

}  // namespace weft::abi
