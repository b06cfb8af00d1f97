// NCCL's profiler tables. NCCL 2.27 loads version 4, and later releases adapt version 5 to their
// own. Only the events that Weft reads are spelt out.
#pragma once

#include <type_traits>

#include "weft/abi/common.h"

namespace weft::abi {

// The types of event, which are also the bits of the mask that `init` is given.
inline constexpr int event_group = 1 << 0;  // comes unasked
inline constexpr int event_collective = 1 << 1;
inline constexpr int event_p2p = 1 << 2;
inline constexpr int event_kernel_channel = 1 << 6;
// From version 5 on, these come unasked as the parents of the three above.
inline constexpr int event_group_call = 1 << 8;
inline constexpr int event_collective_call = 1 << 9;
inline constexpr int event_p2p_call = 1 << 10;

// The state that comes with a channel's last time stamp.
inline constexpr int state_kernel_channel_stop = 22;

struct CollectiveCallEvent {
  const char* func;
  size_t count;
  const char* datatype;
  int root;
  void* stream;
  bool graphCaptured;
};

struct P2pCallEvent {
  const char* func;
  size_t count;
  const char* datatype;
  void* stream;
  bool graphCaptured;
};

struct CollectiveEvent {
  uint64_t seqNumber;
  const char* func;
  const void* sendBuff;
  void* recvBuff;
  size_t count;
  int root;
  const char* datatype;
  uint8_t nChannels;
  uint8_t nWarps;
  const char* algo;
  const char* proto;
};

struct P2pEvent {
  const char* func;
  void* buff;
  const char* datatype;
  size_t count;
  int peer;
  uint8_t nChannels;
};

struct KernelChannelEvent {
  uint8_t channelId;
  uint64_t pTimer;  // the GPU's own clock, in nanoseconds
};

template <int V>
struct Event {
  std::conditional_t<V == 4, uint8_t, uint64_t> type;
  void* parentObj;
  int rank;
  union {
    CollectiveCallEvent collApi;
    P2pCallEvent p2pApi;
    CollectiveEvent coll;
    P2pEvent p2p;
    KernelChannelEvent kernelCh;
  };
};

// The argument of `state_kernel_channel_stop`.
struct EventState {
  uint64_t pTimer;
};

template <int V>
struct ProfilerTable {
  using Init4 = Result (*)(void** context, int* mask, const char* name, uint64_t id, int nodes,
                           int ranks, int rank, Logger logger);
  using Init5 = Result (*)(void** context, uint64_t id, int* mask, const char* name, int nodes,
                           int ranks, int rank, Logger logger);

  const char* name;
  std::conditional_t<V == 4, Init4, Init5> init;
  Result (*startEvent)(void* context, void** handle, Event<V>* event);
  Result (*stopEvent)(void* handle);
  Result (*recordEventState)(void* handle, int state, EventState* argument);
  Result (*finalize)(void* context);
};

}  // namespace weft::abi
