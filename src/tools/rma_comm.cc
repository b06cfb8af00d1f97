#include "tools/rma_comm.h"

#include <dlfcn.h>

#include <algorithm>
#include <numeric>
#include <utility>

namespace weft {
namespace {

void must(Status status, const char* call) {
  if (status != Status::success) throw Error(status, "{} returned {}", call, result_name(status));
}

std::shared_ptr<void> load(const std::string& file) {
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw Error(Status::system_error, "cannot load {}: {}", file, dlerror());
  return {library, dlclose};
}

}  // namespace

// From v14 on the GIN tables have another layout, for plugins with code on the GPU.
const void* find_rma_table(void* library, int version) {
  return dlsym(library, format("nccl{}Plugin_v{}", version < 14 ? "Gin" : "Rma", version).c_str());
}

template <int V, class Body>
auto RmaComm::visit(Body&& body) const {
  if constexpr (V > abi::oldest_rma) {
    if (version_ < V) return visit<V - 1>(body);
  }
  return body(*static_cast<const abi::Rma<V>*>(table_));
}

template <int V, class Call, class... Arguments>
void* RmaComm::start(const char* name, Call call, RmaRoute route, Arguments... arguments) const {
  void* request = nullptr;
  if constexpr (V >= 15) {
    const uint32_t flags = route.more ? abi::more_follows : 0;
    must(call(queues_, route.queue, arguments..., flags, &request), name);
  } else if constexpr (V >= 13) {
    must(call(queues_, route.queue, arguments..., &request), name);
  } else if constexpr (V == 12) {
    must(call(group_, arguments..., route.queue, &request), name);
  } else {
    must(call(group_, arguments..., &request), name);
  }
  if (request == nullptr) {
    throw Error(Status::internal_error, "{} gave no request, and NCCL never tries again", name);
  }
  return request;
}

RmaComm::RmaComm(const RmaOptions& options, const Gather& gather)
    : library_(load(options.file)), rank_(options.rank) {
  for (int version = abi::newest_rma; table_ == nullptr && version >= abi::oldest_rma; --version) {
    if (options.version != NetTable::newest && options.version != version) continue;
    version_ = version;
    table_ = find_rma_table(library_.get(), version);
  }
  if (table_ == nullptr) {
    throw Error(Status::invalid_usage, "{} has no one-sided table", options.file);
  }
  visit([&](const auto& table) { must(table.init(&context_, 0, LogCapture::logger), "init"); });
  try {
    connect(options, gather);
  } catch (...) {
    close();
    throw;
  }
}

void RmaComm::connect(const RmaOptions& options, const Gather& gather) {
  NetHandle own{};
  void* listener = nullptr;
  visit([&]<int V>(const abi::Rma<V>& table) {
    abi::Properties<abi::Rma<V>::net_version> properties{};
    must(table.getProperties(options.device, &properties), "getProperties");
    depth_ = abi::max_requests * properties.maxRecvs;
    must(table.listen(context_, options.device, own.data(), &listener), "listen");
  });
  std::vector<NetHandle> handles = gather(own);
  std::vector<void*> all(handles.size());
  std::ranges::transform(handles, all.begin(), [](NetHandle& each) { return each.data(); });
  const int ranks = static_cast<int>(all.size());

  visit([&]<int V>(const abi::Rma<V>& table) {
    const auto call = [&](auto... rest) {
      must(table.connect(context_, all.data(), ranks, rank_, rest...), "connect");
    };
    if constexpr (V >= 17) {
      static volatile uint32_t never_aborted = 0;
      call(listener, &group_, &never_aborted);
    } else if constexpr (V == 12) {
      call(options.queues, 0, listener, &group_);
    } else {
      call(listener, &group_);
    }
    // NCCL 2.28 never closes the listener.
    if constexpr (V > 11) must(table.closeListen(listener), "closeListen");
  });

  std::vector<int> peers(ranks);
  std::iota(peers.begin(), peers.end(), 0);
  create_queues(options.queues, peers);
}

void RmaComm::create_queues(int count, std::span<int> peers) {
  queues_ = group_;
  visit([&]<int V>(const abi::Rma<V>& table) {
    if constexpr (V >= 13) {
      abi::RmaConfig<V> config{.nContexts = count, .trafficClass = -1};
      if constexpr (V >= 17) {
        config.peerArray = peers.data();
        config.peerArrayCount = static_cast<int>(peers.size());
      } else if constexpr (V >= 14) {
        config.rankStride = 1;
      }
      if constexpr (V == 13) {
        abi::DeviceHandle* unused = nullptr;
        must(table.createContext(group_, &config, &queues_, &unused), "createContext");
      } else {
        must(table.createContext(group_, &config, &queues_), "createContext");
      }
      has_queues_ = true;
    }
  });
}

void RmaComm::destroy_queues() noexcept {
  if (!std::exchange(has_queues_, false)) return;
  visit([&](const auto& table) { table.destroyContext(queues_); });
}

void RmaComm::close() noexcept {
  destroy_queues();
  visit([&](const auto& table) {
    if (group_ != nullptr) table.closeColl(group_);
    table.finalize(context_);
  });
}

SegmentHandles RmaComm::register_segment(void* data, size_t size, int type, uint64_t flags) const {
  return visit([&]<int V>(const abi::Rma<V>& table) {
    SegmentHandles made;
    if constexpr (V < 14) {
      must(table.regMrSym(group_, data, size, type, flags, &made.owner, &made.user), "regMrSym");
    } else {
      must(table.regMrSym(group_, data, size, type, flags, &made.owner), "regMrSym");
      made.user = made.owner;
    }
    return made;
  });
}

void RmaComm::deregister(SegmentHandles segment) const noexcept {
  visit([&](const auto& table) { table.deregMrSym(group_, segment.owner); });
}

void* RmaComm::put(RmaPlace from, RmaPlace to, size_t size, RmaRoute route) const {
  return visit([&]<int V>(const abi::Rma<V>& table) {
    return start<V>("iput", table.iput, route, from.offset, from.segment, size, to.offset,
                    to.segment, route.rank);
  });
}

void* RmaComm::put(RmaPlace from, RmaPlace to, size_t size, RmaRoute route,
                   RmaSignal signal) const {
  return visit([&]<int V>(const abi::Rma<V>& table) {
    const auto start_with = [&](auto... strong) {
      return start<V>("iputSignal", table.iputSignal, route, from.offset, from.segment, size,
                      to.offset, to.segment, route.rank, signal.word.offset, signal.word.segment,
                      signal.value, signal.operation, strong...);
    };
    if constexpr (V >= 14) {
      return start_with(true);
    } else {
      return start_with();
    }
  });
}

void* RmaComm::get(RmaPlace from, RmaPlace to, size_t size, RmaRoute route) const {
  return visit([&]<int V>(const abi::Rma<V>& table) -> void* {
    if constexpr (V >= 13) {
      return start<V>("iget", table.iget, route, from.offset, from.segment, size, to.offset,
                      to.segment, route.rank);
    }
    throw Error(Status::invalid_usage, "table v{} has no get", V);
  });
}

void* RmaComm::start_flush(void* segment) const {
  return visit([&]<int V>(const abi::Rma<V>& table) {
    void* request = nullptr;
    if constexpr (V >= 13) must(table.iflush(queues_, 0, segment, rank_, &request), "iflush");
    return request;
  });
}

bool RmaComm::test(void* request) const {
  int done = 0;
  must(visit([&](const auto& table) { return table.test(group_, request, &done); }), "test");
  return done != 0;
}

void RmaComm::progress() const {
  visit([&](const auto& table) {
    if (table.progress != nullptr) must(table.progress(queues_), "progress");
  });
}

bool RmaComm::has_failed() const {
  bool failed = false;
  visit([&](const auto& table) {
    if (table.queryLastError != nullptr) {
      must(table.queryLastError(queues_, &failed), "queryLastError");
    }
  });
  return failed;
}

}  // namespace weft
