// The one-sided tables. The calls are written for the newest version; `make_table` adapts them to
// the older ones, which lack some of their arguments or have them in another place.
#include "weft/abi/rma.h"

#include "plugin/guard.h"
#include "plugin/memory.h"
#include "plugin/properties.h"
#include "plugin/shared_calls.h"

namespace weft {
namespace {

using onesided::Operation;

// NCCL makes each queue 32 times this deep. Its own InfiniBand transport gives the same.
constexpr int depth_factor = 8;

QueueSet& queue_set_at(void* pointer) { return required(static_cast<QueueSet*>(pointer), "group"); }
GroupComm& group_at(void* pointer) { return queue_set_at(pointer).group; }

GroupComm& group_at(void* pointer, int queue) {
  const QueueSet& queues = queue_set_at(pointer);
  if (const int size = queues.size; queue < 0 || queue >= size) {
    throw Error(Status::invalid_argument, "Context {} is unknown: {}", queue,
                size == 0 ? "its set has been destroyed" : format("its set has {}", size));
  }
  return queues.group;
}

// Whether this thread's last call was `listen`, as when NCCL is making a group.
constinit thread_local bool has_just_listened = false;

// NCCL looks for these tables in the network plugin's library whichever network it has chosen. When
// `init` fails it goes on to its own, for every communicator: also for those that already use ours.
// So it succeeds while any communicator is on Weft, and not only for those.
template <int V>
Status init(void** context, uint64_t /*communicator*/, abi::Logger logger) {
  return guarded("init", [&] {
    has_just_listened = false;
    required(context, "context") = nullptr;
    *context = as_pointer(open_one_sided_context(logger, V));
    return *context != nullptr ? Status::success : Status::invalid_usage;
  });
}

// NCCL takes all of these for NICs, and may ask after it has fused some through the network table.
Status count_unfused_devices(int* count) {
  return guarded("devices", [&] {
    int& unfused = required(count, "count") = engine().device_count();
    while (unfused > 0 && engine().listing(unfused - 1).members.size() > 1) --unfused;
  });
}

// NCCL merges these with the network table's by name, so they must otherwise be the same.
template <int V>
Status get_properties(int device, abi::Properties<V>* properties) {
  return guarded("getProperties", [&] {
    required(properties, "struct") = properties_of<V>(device);
    properties->netDeviceType = abi::gin_proxy;
    properties->maxRecvs = depth_factor;
    // NCCL refuses a window over several allocations unless its question after `listen` finds
    // dma-buf, though staging needs none. In the topology that claim would switch GPUDirect on.
    if (std::exchange(has_just_listened, false) && properties->ptrSupport == abi::ptr_host) {
      properties->ptrSupport |= abi::ptr_dmabuf;
    }
  });
}

// A signal speaks only for the puts of the rank that sent it.
Status get_group_properties(void* /*group*/, abi::RmaProperties* properties) {
  return guarded("getRmaProperties",
                 [&] { required(properties, "struct") = {.flushesAllPutsOnAnySignal = false}; });
}

Status listen(void* context, int device, void* handle, void** listener) {
  has_just_listened = true;
  return open_listener(context, device, handle, listener, true);
}

Status connect(void** handles, int ranks, int rank, int queues, void* listener, void** group,
               const volatile uint32_t* abort_flag = nullptr) {
  return guarded("connect", [&] {
    has_just_listened = false;
    required(group, "group") = nullptr;
    if (rank < 0 || rank >= ranks) {
      throw Error(Status::invalid_argument, "Rank {} is outside the group of {}", rank, ranks);
    }
    const std::span all(&required(handles, "list of handles"), ranks);
    *group = &adopt_group(
        std::make_unique<GroupComm>(engine().listening_device(as_number(listener)), gpu_queues(),
                                    all, rank, as_number(listener), abort_flag),
        queues);
  });
}

Status create_context(void* group, int queues, void** queue_set) {
  return guarded("createContext", [&] {
    required(queue_set, "context") = nullptr;
    *queue_set = &add_queue_set(queue_set_at(group), queues);
  });
}

Status destroy_context(void* queue_set) {
  if (queue_set != nullptr) static_cast<QueueSet*>(queue_set)->size = 0;
  return Status::success;
}

SegmentRequest describe(const DevicePlan& plan, void* data, size_t size, int type,
                        std::optional<DmaBufPlace> dmabuf, uint64_t flags) {
  SegmentRequest request{static_cast<std::byte*>(data), size, locate(data, size, type)};
  const GpuAbilities& gpu = plan.rails.front().gpu;
  if (!request.allocation || (dmabuf ? gpu.dmabuf : gpu.by_address)) {
    request.direct = region_request(plan, data, size, type, dmabuf);
  }
  request.never_reset = (flags & abi::segment_never_reset) != 0;
  return request;
}

// Before version 14 there is a second handle, which kernels pass back.
Status register_segment(void* pointer, void* data, size_t size, int type,
                        std::optional<DmaBufPlace> dmabuf, uint64_t flags, void** handle,
                        void** for_kernels = nullptr) {
  return guarded("regMrSym", [&] {
    required(handle, "memory handle") = nullptr;
    GroupComm& group = group_at(pointer);
    *handle = as_pointer(group.register_segment(
        [&] { return describe(group.plan(), data, size, type, dmabuf, flags); }));
    if (for_kernels != nullptr) *for_kernels = *handle;
  });
}

Status deregister_segment(void* group, void* handle) {
  return guarded_clean_up("deregMrSym", [&] {
    if (group != nullptr && handle != nullptr)
      group_at(group).deregister_segment(as_number(handle));
  });
}

Status put(void* queues, int queue, uint64_t source_offset, void* source, size_t size,
           uint64_t target_offset, void* target, uint32_t rank, uint32_t flags, void** request) {
  return guarded("iput", [&] {
    required(request, "request") = nullptr;
    *request = &group_at(queues, queue)
                    .put({.rank = rank,
                          .local = {as_number(source), source_offset},
                          .remote = {as_number(target), target_offset},
                          .size = size,
                          .more = (flags & abi::more_follows) != 0});
  });
}

// Every signal is strong: it shows after all earlier puts to its rank.
Status put_signal(void* queues, int queue, uint64_t source_offset, void* source, size_t size,
                  uint64_t target_offset, void* target, uint32_t rank, uint64_t signal_offset,
                  void* signal, uint64_t value, uint32_t operation, bool /*strong*/, uint32_t flags,
                  void** request) {
  return guarded("iputSignal", [&] {
    required(request, "request") = nullptr;
    if (operation != abi::signal_increment && operation != abi::signal_add) {
      throw Error(Status::invalid_argument, "Signal operation {} is unknown", operation);
    }
    *request = &group_at(queues, queue)
                    .put({.rank = rank,
                          .local = {as_number(source), source_offset},
                          .remote = {as_number(target), target_offset},
                          .size = size,
                          .signal = onesided::Reference{as_number(signal), signal_offset},
                          .value = operation == abi::signal_add ? value : 1,
                          .more = (flags & abi::more_follows) != 0});
  });
}

Status get(void* queues, int queue, uint64_t source_offset, void* source, size_t size,
           uint64_t target_offset, void* target, uint32_t rank, uint32_t flags, void** request) {
  return guarded("iget", [&] {
    required(request, "request") = nullptr;
    *request = &group_at(queues, queue)
                    .get({.rank = rank,
                          .local = {as_number(target), target_offset},
                          .remote = {as_number(source), source_offset},
                          .size = size,
                          .more = (flags & abi::more_follows) != 0});
  });
}

// NCCL names its own rank and its signals here, and means its gets from any rank into any segment.
Status flush(void* queues, int queue, void* /*segment*/, uint32_t /*rank*/, void** request) {
  return guarded("iflush", [&] {
    required(request, "request") = nullptr;
    *request = &group_at(queues, queue).flush();
  });
}

Status test(void* group, void* request, int* done) {
  return guarded("test", [&] {
    required(done, "result") = 0;
    auto& operation = required(static_cast<Operation*>(request), "request");
    bool finished = false;
    const Status status = group_at(group).test(operation, finished);
    *done = finished;
    return status;
  });
}

Status progress(void* group) {
  return guarded("progress", [&] { group_at(group).progress(); });
}

Status query_last_error(void* group, bool* failed) {
  return guarded("queryLastError",
                 [&] { required(failed, "result") = group_at(group).has_lost_a_rank(); });
}

// The context that NCCL gives `connect` may be another table's, or none.
template <int V>
void fill_groups(abi::Rma<V>& table) {
  table.listen = listen;
  if constexpr (V == 12) {
    table.connect = [](void*, void** handles, int ranks, int rank, int queues, int /*depth*/,
                       void* listener, void** group) {
      return connect(handles, ranks, rank, queues, listener, group);
    };
  } else {
    table.connect = [](void*, void** handles, int ranks, int rank, void* listener, void** group,
                       auto... abort_flag) {
      return connect(handles, ranks, rank, 1, listener, group, abort_flag...);
    };
  }
  if constexpr (V >= 13) {
    table.createContext = [](void* group, auto* config, void** queue_set, auto...) {
      return create_context(group, config != nullptr ? config->nContexts : 1, queue_set);
    };
  } else if constexpr (V == 12) {
    table.createContext = [](void* group, int, int, int queues, void** queue_set, auto) {
      return create_context(group, queues, queue_set);
    };
  } else {
    table.createContext = [](void* group, int, int, void** queue_set, auto) {
      return create_context(group, 1, queue_set);
    };
  }
  table.destroyContext = destroy_context;
  table.closeColl = [](void* group) {
    return guarded_clean_up("closeColl", [&] { close_group(static_cast<QueueSet*>(group)); });
  };
  table.closeListen = close_listener;
}

template <int V>
void fill_segments(abi::Rma<V>& table) {
  table.regMrSym = [](void* group, void* data, size_t size, int type, uint64_t flags, auto... out) {
    return register_segment(group, data, size, type, std::nullopt, flags, out...);
  };
  table.regMrSymDmaBuf = [](void* group, void* data, size_t size, int type, uint64_t offset,
                            int descriptor, uint64_t flags, auto... out) {
    return register_segment(group, data, size, type, DmaBufPlace{descriptor, offset}, flags,
                            out...);
  };
  table.deregMrSym = deregister_segment;
}

// The entry point of version V, before 15, for `Newest`. The versions have `Arguments` in common,
// and V lacks the arguments after them, which are passed as `Lacking`.
template <int V, auto Newest, auto... Lacking, class... Arguments>
auto older(std::type_identity<void(Arguments...)>) -> abi::Starting<V, Arguments...> {
  if constexpr (V >= 13) {
    return [](void* queues, int queue, Arguments... arguments, void** request) {
      return Newest(queues, queue, arguments..., Lacking..., request);
    };
  } else if constexpr (V == 12) {
    return [](void* group, Arguments... arguments, int queue, void** request) {
      return Newest(group, queue, arguments..., Lacking..., request);
    };
  } else {
    return [](void* group, Arguments... arguments, void** request) {
      return Newest(group, 0, arguments..., Lacking..., request);
    };
  }
}

// Those of a put or a get, and then `More`.
template <class... More>
constexpr std::type_identity<void(uint64_t, void*, size_t, uint64_t, void*, uint32_t, More...)>
    arguments;

template <int V>
void fill_data_path(abi::Rma<V>& table) {
  constexpr uint32_t no_flags = 0;
  constexpr bool strong = true;
  if constexpr (V >= 15) {
    table.iput = put;
    table.iputSignal = put_signal;
    table.iget = get;
  } else {
    table.iput = older<V, put, no_flags>(arguments<>);
    if constexpr (V == 14) {
      table.iputSignal =
          older<V, put_signal, no_flags>(arguments<uint64_t, void*, uint64_t, uint32_t, bool>);
    } else {
      table.iputSignal =
          older<V, put_signal, strong, no_flags>(arguments<uint64_t, void*, uint64_t, uint32_t>);
    }
    if constexpr (V >= 13) table.iget = older<V, get, no_flags>(arguments<>);
  }
  if constexpr (V >= 13) table.iflush = flush;
  table.test = test;
  table.progress = progress;
  // NCCL 2.30.3 and 2.30.4, which take version 13, pass a struct of their own instead of the queue
  // set. They allow the call to be missing.
  if constexpr (V != 13) table.queryLastError = query_last_error;
}

template <int V>
abi::Rma<V> make_table() noexcept {
  abi::Rma<V> table{};
  table.name = table_name();
  table.init = init<V>;
  table.finalize = finalize;
  table.devices = count_unfused_devices;
  table.getProperties = get_properties<abi::Rma<V>::net_version>;
  if constexpr (V >= 16) table.getRmaProperties = get_group_properties;
  fill_groups(table);
  fill_segments(table);
  fill_data_path(table);
  return table;
}

}  // namespace
}  // namespace weft

extern "C" {
WEFT_EXPORT auto ncclGinPlugin_v11 = weft::make_table<11>();
WEFT_EXPORT auto ncclGinPlugin_v12 = weft::make_table<12>();
WEFT_EXPORT auto ncclGinPlugin_v13 = weft::make_table<13>();
WEFT_EXPORT auto ncclRmaPlugin_v13 = weft::make_table<13>();
WEFT_EXPORT auto ncclRmaPlugin_v14 = weft::make_table<14>();
WEFT_EXPORT auto ncclRmaPlugin_v15 = weft::make_table<15>();
WEFT_EXPORT auto ncclRmaPlugin_v16 = weft::make_table<16>();
WEFT_EXPORT auto ncclRmaPlugin_v17 = weft::make_table<17>();
}
