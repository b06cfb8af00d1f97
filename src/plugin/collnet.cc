// The CollNet tables. NCCL reduces within each host, and one rank of each then calls `iallreduce`.
// A context is the network table's own, so both tables use the same peers.
#include "weft/abi/collnet.h"

#include "base/log.h"
#include "plugin/collnet_group.h"
#include "plugin/communicator.h"
#include "plugin/guard.h"
#include "plugin/properties.h"
#include "plugin/shared_calls.h"

namespace weft {
namespace {

using collective::Reducer;

CollNetGroup& group_at(void* group) { return required(static_cast<CollNetGroup*>(group), "group"); }

// When this fails, NCCL goes on without a word as if there were no table. It must not fail after it
// has once succeeded, or NCCL would take the table from the earlier communicators too.
Status init(void** context, uint64_t communicator, abi::Logger /*logger*/) {
  return guarded("init", [&] {
    required(context, "context") = nullptr;
    const bool follows_network = in_making.context != 0 && in_making.id == communicator;
    const bool wanted = collnet_is_offered || (collnet_is_enabled() && nccl_takes_our_tuner());
    if (!follows_network || !wanted || !is_tunable(engine())) return Status::invalid_usage;
    add_collnet_rank(in_making.context, communicator);
    collnet_is_offered = true;
    *context = as_pointer(in_making.context);
    return Status::success;
  });
}

Status listen(void* context, int device, void* handle, void** listener) {
  return open_listener(context, device, handle, listener, false);
}

uint64_t context_of_listener(Device& device, uint64_t listener) {
  const Device::Lock lock(device.mutex());
  const auto found = device.stack().listeners.find(listener);
  return found != device.stack().listeners.end() ? found->second.context : 0;
}

// NCCL tells only a host's own ranks that this call has failed, and the other hosts would hang. So
// it succeeds even so, and `reduce_support` then declines every type, which NCCL tells all ranks.
Status connect(void** handles, int hosts, int host, void* listener, void** made) {
  return guarded("connect", [&] {
    required(made, "group") = nullptr;
    if (host < 0 || host >= hosts) {
      throw Error(Status::invalid_argument, "Host {} is outside the group of {}", host, hosts);
    }
    const std::span all(&required(handles, "list of handles"), hosts);
    Device& device = engine().listening_device(as_number(listener));
    const uint64_t context = context_of_listener(device, as_number(listener));
    if (context == 0) throw Error(Status::invalid_argument, "The listener is not open");
    // NCCL 2.28.3 lends a communicator's context to its splits, even after it has closed it.
    CollNetRank* const rank = find_collnet_rank(context);
    CollNetGroup& group = add_collnet_group();
    *made = &group;
    try {
      group.join(device, context, rank != nullptr ? rank->communicator : 0, all,
                 as_number(listener));
    } catch (const std::exception& error) {
      log::warn("This communicator goes on without CollNet: {}", error.what());
      if (rank == nullptr) return;
      const auto* const refusal = dynamic_cast<const Error*>(&error);
      if (refusal != nullptr && refusal->status() == Status::invalid_usage)
        rank->was_refused = true;
      rank->has_failed_to_join = true;
    }
  });
}

Status reduce_support(abi::DataType type, abi::Operator op, int* supported) {
  return guarded("reduceSupport", [&] {
    const CollNetRank* const rank = find_collnet_rank(in_making.context);
    required(supported, "result") =
        rank != nullptr && !rank->has_failed_to_join && collective::Reduction{type, op}.supported();
  });
}

// Only the CPU touches NCCL's buffers, so they need no registration and no flush.
Status reg_mr(void* group, void* /*data*/, size_t /*size*/, int type, void** region) {
  return guarded("regMr", [&] {
    required(region, "memory handle") = nullptr;
    if (type != abi::ptr_host) {
      throw Error(Status::invalid_argument, "CollNet takes only host memory, and not type {}",
                  type);
    }
    *region = &group_at(group);
  });
}

Status iflush(void* /*group*/, void* /*data*/, int /*size*/, void* /*region*/, void** request) {
  return guarded("iflush", [&] { required(request, "request") = nullptr; });
}

// The first failure is logged, and its code then repeats.
Status iallreduce(void* group, void* input, void* output, size_t count, abi::DataType type,
                  abi::Operator op, void* /*input_region*/, void* /*output_region*/,
                  void** request) {
  return guarded("iallreduce", [&] {
    required(request, "request") = nullptr;
    Reducer& reducer = group_at(group).reducer();
    if (reducer.status() == Status::success) {
      *request = &reducer.start({type, op}, input, output, count);
    }
    return reducer.status();
  });
}

Status test(void* request, int* done, int* size) {
  return guarded("test", [&] {
    required(done, "result") = 0;
    auto& operation = required(static_cast<Reducer::Operation*>(request), "request");
    if (operation.reducer == nullptr) {
      throw Error(Status::invalid_argument, "The request has already been reported done");
    }
    Reducer& reducer = *operation.reducer;
    if (reducer.status() != Status::success) return reducer.status();
    *done = reducer.test(operation);
    if (*done != 0 && size != nullptr) {
      *size = static_cast<int>(operation.count * collective::size_of(operation.reduction.type));
    }
    return Status::success;
  });
}

Status close_group(void* group) {
  return guarded_clean_up("closeColl",
                          [&] { close_collnet_group(static_cast<CollNetGroup*>(group)); });
}

// NCCL merges these devices with the network table's by name, so the two must list the same.
template <int V>
abi::CollNet<V> make_table() noexcept {
  return {.name = "Weft",
          .init = init,
          .devices = count_devices,
          .getProperties = get_net_properties<V>,
          .listen = listen,
          .connect = connect,
          .reduceSupport = reduce_support,
          .regMr = reg_mr,
          .deregMr = [](auto...) { return Status::success; },
          .iallreduce = iallreduce,
          .iflush = iflush,
          .test = test,
          .closeColl = close_group,
          .closeListen = close_listener,
          .makeVDevice = make_vdevice<V>,
          // The network table's `finalize`, which comes first, has ended the context.
          .finalize = [](auto...) { return Status::success; }};
}

}  // namespace
}  // namespace weft

extern "C" {
WEFT_EXPORT auto ncclCollNetPlugin_v11 = weft::make_table<11>();
WEFT_EXPORT auto ncclCollNetPlugin_v12 = weft::make_table<12>();
}
