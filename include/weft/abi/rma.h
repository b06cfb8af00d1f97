// NCCL's tables for one-sided transfers that the host drives. Rma<V> is exported as
// `ncclGinPlugin_vV` for versions 11 to 13, and as `ncclRmaPlugin_vV` from 13 on.
//
// A group is NCCL's "collComm". From version 13 on, operations name a queue set made by
// createContext, and a queue in it, which NCCL calls a context. Before that they name the group.
#pragma once

#include "weft/abi/net.h"

namespace weft::abi {

inline constexpr int oldest_rma = 11;
inline constexpr int newest_rma = 17;

// The netDeviceType of such a table.
inline constexpr int gin_proxy = 2;

inline constexpr uint32_t signal_increment = 1;
inline constexpr uint32_t signal_add = 2;

// The flags of a registration: writes must reach the memory in the order in which they were made;
// nothing but signals changes its words.
inline constexpr uint64_t segment_strict_order = 1;
inline constexpr uint64_t segment_never_reset = 2;

// The flag of an operation: another for the same rank is about to follow.
inline constexpr uint32_t more_follows = 1;

struct GinConfig {
  int nSignals;
  int nCounters;
  int nContexts;
  int queueDepth;
  int trafficClass;
};

struct RmaConfig14 {
  int nContexts;
  int trafficClass;
  int rankStride;
};

struct RmaConfig17 {
  int nContexts;
  int trafficClass;
  int* peerArray;
  int peerArrayCount;
};

template <int V>
using RmaConfig = From<V, 17, RmaConfig17, From<V, 14, RmaConfig14, GinConfig>>;

struct RmaProperties {
  // Any signal shows that all puts received so far, from any rank, are visible.
  bool flushesAllPutsOnAnySignal;
};

// A call that starts an operation, and ends by giving its request. Around `Arguments` it takes:
//   version 11       (group, ...)
//   version 12       (group, ..., queue)
//   versions 13, 14  (queue set, queue, ...)
//   later ones       (queue set, queue, ..., flags)
template <int V, class... Arguments>
using Starting = From<
    V, 15, Call<void*, int, Arguments..., uint32_t, void**>,
    From<V, 13, Call<void*, int, Arguments..., void**>,
         From<V, 12, Call<void*, Arguments..., int, void**>, Call<void*, Arguments..., void**>>>>;

// (source offset, source, size, target offset, target, rank), and then `More`
template <int V, class... More>
using Moving = Starting<V, uint64_t, void*, size_t, uint64_t, void*, uint32_t, More...>;

// A call that ends by giving a segment's handle, and before version 14 the one for kernels too.
template <int V, class... Arguments>
using GivingSegment = From<V, 14, Call<Arguments..., void**>, Call<Arguments..., void**, void**>>;

template <int V>
struct Rma {
  static_assert(V >= oldest_rma && V <= newest_rma);
  static constexpr int net_version = V < 13 ? 11 : 12;

  const char* name;
  // (context out, communicator id, logger)
  Call<void**, uint64_t, Logger> init;
  Call<int*> devices;
  // (group, properties out)
  WEFT_ABI_SINCE(16, getRmaProperties, Call<void*, RmaProperties*>);
  Call<int, Properties<net_version>*> getProperties;
  // (context, device, handle out, listener out)
  Call<void*, int, void*, void**> listen;
  // (context, every rank's handle, ranks, rank, listener, group out). Version 12 has the number and
  // the depth of the queues after the rank. Version 17 ends with NCCL's abort flag.
  From<V, 17, Call<void*, void**, int, int, void*, void**, volatile uint32_t*>,
       std::conditional_t<V == 12, Call<void*, void**, int, int, int, int, void*, void**>,
                          Call<void*, void**, int, int, void*, void**>>>
      connect;
  // (group, config, queue set out), and before version 14 a device handle out. Before version 13
  // the config is the numbers of signals and counters, and in version 12 of queues.
  From<V, 14, Call<void*, RmaConfig<V>*, void**>,
       From<V, 13, Call<void*, RmaConfig<V>*, void**, DeviceHandle**>,
            From<V, 12, Call<void*, int, int, int, void**, DeviceHandle**>,
                 Call<void*, int, int, void**, DeviceHandle**>>>>
      createContext;
  // (group, data, size, type, flags)
  GivingSegment<V, void*, void*, size_t, int, uint64_t> regMrSym;
  // (group, data, size, type, offset, descriptor, flags)
  GivingSegment<V, void*, void*, size_t, int, uint64_t, int, uint64_t> regMrSymDmaBuf;
  // (group, segment)
  Call<void*, void*> deregMrSym;
  Call<void*> destroyContext;
  Call<void*> closeColl;
  Call<void*> closeListen;
  Moving<V> iput;
  // Adds (signal offset, signal segment, value, operation), and from version 14 whether the signal
  // follows all earlier puts.
  From<V, 14, Moving<V, uint64_t, void*, uint64_t, uint32_t, bool>,
       Moving<V, uint64_t, void*, uint64_t, uint32_t>>
      iputSignal;
  WEFT_ABI_SINCE(13, iget, Moving<V>);
  // (queue set, queue, segment, rank, request out)
  WEFT_ABI_SINCE(13, iflush, Call<void*, int, void*, uint32_t, void**>);
  // (group, request, done out)
  Call<void*, void*, int*> test;
  // These two take the queue set, or before version 13 the group.
  Call<void*> progress;
  Call<void*, bool*> queryLastError;
  Call<void*> finalize;
};

static_assert(sizeof(Rma<11>) == 152 && offsetof(Rma<11>, test) == 120);
static_assert(sizeof(Rma<12>) == 152 && offsetof(Rma<12>, test) == 120);
static_assert(sizeof(Rma<13>) == 168 && offsetof(Rma<13>, test) == 136);
static_assert(sizeof(Rma<14>) == 168 && offsetof(Rma<14>, iput) == 104);
static_assert(sizeof(Rma<15>) == 168 && offsetof(Rma<15>, iput) == 104);
static_assert(sizeof(Rma<16>) == 176 && offsetof(Rma<16>, getProperties) == 32);
static_assert(sizeof(Rma<17>) == 176 && offsetof(Rma<17>, iput) == 112);

}  // namespace weft::abi
