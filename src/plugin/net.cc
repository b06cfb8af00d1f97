// The network tables. The calls are written for the newest version; `make_table` adapts them to
// the older ones, which lack some of their arguments.
#include "weft/abi/net.h"

#include "platform/defaults.h"
#include "plugin/communicator.h"
#include "plugin/guard.h"
#include "plugin/memory.h"
#include "plugin/profiler_life.h"
#include "plugin/properties.h"
#include "plugin/shared_calls.h"

namespace weft {
namespace {

Connection& connection_at(void* comm) { return required(static_cast<Connection*>(comm), "comm"); }

template <class End>
End& end_at(void* comm) {
  Connection& connection = connection_at(comm);
  constexpr bool sends = std::is_same_v<End, Sender>;
  if ((connection.side() == Connection::Side::sender) != sends) {
    throw Error(Status::invalid_argument, "The comm is not a {} comm", sends ? "send" : "receive");
  }
  return static_cast<End&>(connection);
}

Buffer buffer_at(void* data, size_t size, int tag, void* region) {
  return {static_cast<std::byte*>(data), size, tag, static_cast<Region*>(region)};
}

size_t group_size(int count) {
  if (count < 1 || static_cast<size_t>(count) > max_group) {
    throw Error(Status::invalid_argument, "A group has 1 to {} buffers, not {}", max_group, count);
  }
  return count;
}

int traffic_class_in(const abi::CommConfig* config) { return config ? config->trafficClass : -1; }

Status init_for_good(abi::Logger logger, int version) {
  void* context = nullptr;
  return init(&context, -1, logger, version);
}

Status listen(void* context, int device, void* handle, void** listener) {
  return open_listener(context, device, handle, listener, false);
}

Status connect(void* context, int device, abi::CommConfig* config, void* handle, void** comm) {
  return guarded("connect", [&] {
    required(comm, "comm") = nullptr;
    Connection* made =
        engine().connect(as_number(context), device, handle, traffic_class_in(config));
    *comm = made;
  });
}

Status accept(void* listener, void** comm) {
  return guarded("accept", [&] {
    required(comm, "comm") = nullptr;
    Connection* made = engine().listening_device(as_number(listener)).accept(as_number(listener));
    *comm = made;
  });
}

Status register_memory(void* comm, void* data, size_t size, int type,
                       std::optional<DmaBufPlace> dmabuf, void** region) {
  return guarded(dmabuf ? "regMrDmaBuf" : "regMr", [&] {
    required(region, "memory handle") = nullptr;
    Connection& connection = connection_at(comm);
    Device& device = device_of(connection);
    *region = &device.register_memory(connection,
                                      region_request(device.plan(), data, size, type, dmabuf));
  });
}

template <class Size>
Status reg_mr(void* comm, void* data, Size size, int type, void** region) {
  return register_memory(comm, data, size, type, std::nullopt, region);
}

Status reg_mr_dmabuf(void* comm, void* data, size_t size, int type, uint64_t offset, int descriptor,
                     void** region) {
  return register_memory(comm, data, size, type, DmaBufPlace{descriptor, offset}, region);
}

Status dereg_mr(void* comm, void* region) {
  return guarded_clean_up("deregMr", [&] {
    if (comm == nullptr || region == nullptr) return;
    Connection& connection = connection_at(comm);
    device_of(connection).deregister_memory(connection, *static_cast<Region*>(region));
  });
}

// Runs a call that may start a request.
template <class Start>
Status starting(const char* call, void** request, Start start) {
  return guarded(call, [&] {
    required(request, "request") = nullptr;
    Request* started = nullptr;
    const Status status = start(started);
    *request = started;
    return status;
  });
}

template <class Size>
[[gnu::flatten]] Status isend(void* comm, void* data, Size size, int tag, void* region,
                              void** request) {
  return starting("isend", request, [&](Request*& started) {
    auto& sender = end_at<Sender>(comm);
    return device_of(sender).send(sender, buffer_at(data, size, tag, region), started);
  });
}

template <class Size>
[[gnu::flatten]] Status irecv(void* comm, int count, void** data, Size* sizes, int* tags,
                              void** regions, void** request) {
  return starting("irecv", request, [&](Request*& started) {
    auto& receiver = end_at<Receiver>(comm);
    Buffer group[max_group];
    const std::span buffers(group, group_size(count));
    for (int i = 0; i < count; ++i) {
      group[i] = buffer_at(data[i], sizes[i], tags[i], regions ? regions[i] : nullptr);
    }
    return device_of(receiver).receive(receiver, buffers, started);
  });
}

// The buffers of a group lie on one GPU, so a read from any of them flushes them all.
Status iflush(void* comm, int count, void** data, int* sizes, void** regions, void** request) {
  return starting("iflush", request, [&](Request*& started) {
    auto& receiver = end_at<Receiver>(comm);
    for (size_t i = group_size(count); i-- > 0;) {
      const Buffer buffer = buffer_at(data[i], sizes[i], 0, regions ? regions[i] : nullptr);
      if (sizes[i] > 0 && buffer.region != nullptr && buffer.region->on_gpu()) {
        return device_of(receiver).flush(receiver, buffer, started);
      }
    }
    return Status::success;
  });
}

[[gnu::flatten]] Status test(void* pointer, int* done, int* sizes) {
  return guarded("test", [&] {
    required(done, "result") = 0;
    Request& request = required(static_cast<Request*>(pointer), "request");
    bool finished = false;
    const Status status = device_of(request.connection).test(request, finished, sizes);
    *done = finished;
    return status;
  });
}

Status close_comm(void* comm) {
  return guarded_clean_up("close", [&] {
    if (comm != nullptr) device_of(connection_at(comm)).close(connection_at(comm));
  });
}

template <int V>
void fill_set_up(abi::Net<V>& table) {
  if constexpr (V >= 11) {
    table.init = [](void** context, uint64_t id, abi::CommConfig* config, abi::Logger logger,
                    auto) {
      const Status status = init(context, traffic_class_in(config), logger, V);
      // NCCL 2.28.3 starts every plugin before it compares their names.
      const bool is_chosen = status == Status::success && !another_network_is_named();
      in_making = {id, is_chosen ? as_number(*context) : 0};
      return status;
    };
    table.finalize = [](void* context) {
      // NCCL goes on to another network if this one has no device.
      if (in_making.context == as_number(context)) in_making = {};
      return finalize(context);
    };
    table.listen = listen;
    table.connect = [](void* context, int device, void* handle, void** comm, auto) {
      return connect(context, device, nullptr, handle, comm);
    };
  } else {
    table.init = [](abi::Logger logger, auto...) {
      if constexpr (V == 10) guarded("init", [&] { offer_profiler(logger); });
      return init_for_good(logger, V);
    };
    table.listen = [](auto... rest) { return listen(nullptr, rest...); };
    if constexpr (V == 10) {
      table.connect = [](int device, abi::CommConfig* config, void* handle, void** comm, auto) {
        return connect(nullptr, device, config, handle, comm);
      };
    } else {
      table.connect = [](int device, void* handle, void** comm, auto...) {
        return connect(nullptr, device, nullptr, handle, comm);
      };
    }
  }
  table.accept = [](void* listener, void** comm, auto...) { return accept(listener, comm); };
}

template <int V>
void fill_data_path(abi::Net<V>& table) {
  if constexpr (V >= 10) {
    table.isend = [](void* comm, void* data, size_t size, int tag, void* region, void*,
                     void** request) { return isend(comm, data, size, tag, region, request); };
    table.irecv = [](void* comm, int count, void** data, size_t* sizes, int* tags, void** regions,
                     void**, void** request) {
      return irecv(comm, count, data, sizes, tags, regions, request);
    };
  } else {
    table.isend = isend;
    table.irecv = irecv;
  }
  table.iflush = iflush;
  table.test = test;
}

template <int V>
abi::Net<V> make_table() noexcept {
  abi::Net<V> table{};
  table.name = table_name();
  table.devices = count_devices;
  table.getProperties = get_net_properties<V>;
  if constexpr (V >= 9) table.makeVDevice = make_vdevice<V>;
  fill_set_up(table);
  table.regMr = reg_mr;
  table.regMrDmaBuf = reg_mr_dmabuf;
  table.deregMr = dereg_mr;
  fill_data_path(table);
  table.closeSend = table.closeRecv = close_comm;
  table.closeListen = close_listener;
  return table;
}

}  // namespace
}  // namespace weft

extern "C" {
WEFT_EXPORT auto ncclNetPlugin_v6 = weft::make_table<6>();
WEFT_EXPORT auto ncclNetPlugin_v7 = weft::make_table<7>();
WEFT_EXPORT auto ncclNetPlugin_v8 = weft::make_table<8>();
WEFT_EXPORT auto ncclNetPlugin_v9 = weft::make_table<9>();
WEFT_EXPORT auto ncclNetPlugin_v10 = weft::make_table<10>();
WEFT_EXPORT auto ncclNetPlugin_v11 = weft::make_table<11>();
WEFT_EXPORT auto ncclNetPlugin_v12 = weft::make_table<12>();
}
