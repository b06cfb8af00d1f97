#include "tools/net_table.h"

#include <dlfcn.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>

namespace weft {
namespace {

template <int V>
NetProperties convert(const abi::Properties<V>& from) {
  NetProperties to{.name = from.name != nullptr ? from.name : "",
                   .pci_path = from.pciPath != nullptr ? from.pciPath : "",
                   .guid = from.guid,
                   .ptr_support = from.ptrSupport,
                   .speed = from.speed,
                   .port = from.port,
                   .latency = from.latency,
                   .max_comms = from.maxComms,
                   .max_recvs = from.maxRecvs};
  if constexpr (V >= 7) {
    to.device_type = from.netDeviceType;
    to.device_version = from.netDeviceVersion;
  }
  if constexpr (V >= 8) to.reg_is_global = from.regIsGlobal;
  if constexpr (V >= 9) {
    const int members = std::clamp<int>(from.vProps.ndevs, 0, std::size(from.vProps.devs));
    to.members.assign(from.vProps.devs, from.vProps.devs + members);
    to.force_flush = from.forceFlush;
    to.max_p2p_bytes = from.maxP2pBytes;
    to.max_coll_bytes = from.maxCollBytes;
  }
  if constexpr (V >= 11) to.max_multi_request = from.maxMultiRequestSize;
  if constexpr (V >= 12) {
    to.rail_id = from.railId;
    to.plane_id = from.planeId;
  }
  return to;
}

// A group of buffers as the parallel arrays that the tables take.
template <class Size>
struct Columns {
  explicit Columns(std::span<const NetBuffer> buffers) : count(static_cast<int>(buffers.size())) {
    for (int i = 0; i < count; ++i) {
      data[i] = buffers[i].data;
      sizes[i] = static_cast<Size>(buffers[i].size);
      tags[i] = buffers[i].tag;
      regions[i] = buffers[i].region;
      profiled[i] = nullptr;
    }
  }

  int count;
  void* data[NetTable::max_group];
  Size sizes[NetTable::max_group];
  int tags[NetTable::max_group];
  void* regions[NetTable::max_group];
  void* profiled[NetTable::max_group];
};

}  // namespace

template <int V, class Body>
auto NetTable::visit(Body&& body) const {
  if constexpr (V > abi::oldest_net) {
    if (version_ < V) return visit<V - 1>(body);
  }
  return body(*static_cast<const abi::Net<V>*>(table_));
}

void NetTable::Unload::operator()(void* library) const { dlclose(library); }

NetTable::NetTable(const std::string& file, int version) {
  // The loader would wait for ever on a pipe or a terminal.
  struct stat status {};
  if (file.find('/') != file.npos && stat(file.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    throw Error(Status::system_error, "cannot load the plugin: {} is not a plain file",
                printable(file));
  }
  library_.reset(dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL));
  if (!library_) throw Error(Status::system_error, "cannot load the plugin: {}", dlerror());
  for (version_ = abi::newest_net; version_ >= abi::oldest_net; --version_) {
    if (version != newest && version != version_) continue;
    table_ = dlsym(library_.get(), format("ncclNetPlugin_v{}", version_).c_str());
    if (table_ != nullptr) return;
  }
  const std::string wanted = version == newest ? "" : format(" v{}", version);
  throw Error(Status::invalid_usage, "{} has no network table{} (ncclNetPlugin_v{} to _v{} serve)",
              file, wanted, abi::oldest_net, abi::newest_net);
}

std::string NetTable::name() const {
  return visit([](const auto& net) { return net.name != nullptr ? net.name : ""; });
}

bool NetTable::can_fuse() const {
  return visit([]<int V>(const abi::Net<V>& net) {
    if constexpr (V >= 9) return net.makeVDevice != nullptr;
    return false;
  });
}

bool NetTable::can_register_dmabuf() const {
  return visit([](const auto& net) { return net.regMrDmaBuf != nullptr; });
}

Status NetTable::init(NetContext& context, uint64_t communicator) {
  if (version_ < 11 && initialised_) return Status::success;
  const Status status = visit([&]<int V>(const abi::Net<V>& net) {
    if constexpr (V >= 11) {
      abi::CommConfig config{context.traffic_class};
      return net.init(&context.handle, communicator, &config, LogCapture::logger, nullptr);
    } else if constexpr (V == 10) {
      return net.init(LogCapture::logger, nullptr);
    } else {
      return net.init(LogCapture::logger);
    }
  });
  if (status == Status::success) initialised_ = true;
  return status;
}

Status NetTable::finalize(const NetContext& context) const {
  return visit([&]<int V>(const abi::Net<V>& net) {
    if constexpr (V >= 11) return net.finalize(context.handle);
    return Status::success;
  });
}

Status NetTable::devices(int& count) const {
  return visit([&](const auto& net) { return net.devices(&count); });
}

Status NetTable::properties(int device, NetProperties& properties) const {
  return visit([&]<int V>(const abi::Net<V>& net) {
    // NCCL passes uninitialised memory, so a number that the plugin leaves unset should show.
    abi::Properties<V> raw;
    std::memset(static_cast<void*>(&raw), 0x5a, sizeof raw);
    raw.name = raw.pciPath = nullptr;
    const Status status = net.getProperties(device, &raw);
    if (status == Status::success) properties = convert(raw);
    return status;
  });
}

Status NetTable::fuse(std::span<const int> members, int& device) const {
  if (!can_fuse()) return Status::invalid_usage;
  return visit([&]<int V>(const abi::Net<V>& net) {
    if constexpr (V >= 9) {
      abi::VDeviceProps<V> wanted{static_cast<int>(members.size())};
      if (members.size() > std::size(wanted.devs)) return Status::invalid_argument;
      std::copy(members.begin(), members.end(), wanted.devs);
      return net.makeVDevice(&device, &wanted);
    }
    return Status::invalid_usage;
  });
}

Status NetTable::listen(const NetContext& context, int device, NetHandle& handle,
                        void*& listener) const {
  return visit([&]<int V>(const abi::Net<V>& net) {
    if constexpr (V >= 11) {
      return net.listen(context.handle, device, handle.data(), &listener);
    } else {
      return net.listen(device, handle.data(), &listener);
    }
  });
}

Status NetTable::connect(const NetContext& context, int device, NetHandle& handle,
                         void*& comm) const {
  return visit([&]<int V>(const abi::Net<V>& net) {
    [[maybe_unused]] abi::DeviceHandle* unused = nullptr;
    if constexpr (V >= 11) {
      return net.connect(context.handle, device, handle.data(), &comm, &unused);
    } else if constexpr (V == 10) {
      abi::CommConfig config{context.traffic_class};
      return net.connect(device, &config, handle.data(), &comm, &unused);
    } else if constexpr (V >= 7) {
      return net.connect(device, handle.data(), &comm, &unused);
    } else {
      return net.connect(device, handle.data(), &comm);
    }
  });
}

Status NetTable::accept(void* listener, void*& comm) const {
  return visit([&]<int V>(const abi::Net<V>& net) {
    if constexpr (V >= 7) {
      abi::DeviceHandle* unused = nullptr;
      return net.accept(listener, &comm, &unused);
    } else {
      return net.accept(listener, &comm);
    }
  });
}

Status NetTable::close_listen(void* listener) const {
  return visit([&](const auto& net) { return net.closeListen(listener); });
}

Status NetTable::close_send(void* comm) const {
  return visit([&](const auto& net) { return net.closeSend(comm); });
}

Status NetTable::close_recv(void* comm) const {
  return visit([&](const auto& net) { return net.closeRecv(comm); });
}

Status NetTable::reg_mr(void* comm, void* data, size_t size, int type, void*& region) const {
  return visit([&]<int V>(const abi::Net<V>& net) {
    return net.regMr(comm, data, static_cast<abi::RegionSize<V>>(size), type, &region);
  });
}

Status NetTable::reg_mr_dmabuf(void* comm, void* data, size_t size, int type, uint64_t offset,
                               int descriptor, void*& region) const {
  if (!can_register_dmabuf()) return Status::invalid_usage;
  return visit([&](const auto& net) {
    return net.regMrDmaBuf(comm, data, size, type, offset, descriptor, &region);
  });
}

Status NetTable::dereg_mr(void* comm, void* region) const {
  return visit([&](const auto& net) { return net.deregMr(comm, region); });
}

Status NetTable::isend(void* comm, const NetBuffer& buffer, void*& request) const {
  return visit([&]<int V>(const abi::Net<V>& net) {
    const auto size = static_cast<abi::MessageSize<V>>(buffer.size);
    if constexpr (V >= 10) {
      return net.isend(comm, buffer.data, size, buffer.tag, buffer.region, nullptr, &request);
    } else {
      return net.isend(comm, buffer.data, size, buffer.tag, buffer.region, &request);
    }
  });
}

Status NetTable::irecv(void* comm, std::span<const NetBuffer> buffers, void*& request) const {
  if (buffers.size() > max_group) return Status::invalid_argument;
  return visit([&]<int V>(const abi::Net<V>& net) {
    Columns<abi::MessageSize<V>> group(buffers);
    if constexpr (V >= 10) {
      return net.irecv(comm, group.count, group.data, group.sizes, group.tags, group.regions,
                       group.profiled, &request);
    } else {
      return net.irecv(comm, group.count, group.data, group.sizes, group.tags, group.regions,
                       &request);
    }
  });
}

Status NetTable::iflush(void* comm, std::span<const NetBuffer> buffers, void*& request) const {
  if (buffers.size() > max_group) return Status::invalid_argument;
  Columns<int> group(buffers);
  return visit([&](const auto& net) {
    return net.iflush(comm, group.count, group.data, group.sizes, group.regions, &request);
  });
}

Status NetTable::test(void* request, int& done, int* sizes) const {
  return visit([&](const auto& net) { return net.test(request, &done, sizes); });
}

std::string result_name(Status status) {
  switch (status) {
    case Status::success: return "ncclSuccess";
    case Status::cuda_error: return "ncclUnhandledCudaError";
    case Status::system_error: return "ncclSystemError";
    case Status::internal_error: return "ncclInternalError";
    case Status::invalid_argument: return "ncclInvalidArgument";
    case Status::invalid_usage: return "ncclInvalidUsage";
    case Status::remote_error: return "ncclRemoteError";
  }
  return format("result {}", static_cast<int>(status));
}

}  // namespace weft
