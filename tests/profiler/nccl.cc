#include "profiler/nccl.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "host/environment.h"

namespace weft::test {
namespace {

constexpr int state_group_start_stop = 23;
constexpr int state_group_end_start = 24;

void* load_plugin() {
  void* library = dlopen(std::string(variable("TEST_PLUGIN")).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw std::runtime_error(dlerror());
  return library;
}

template <int V>
const abi::ProfilerTable<V>& table_in(void* library) {
  void* table = dlsym(library, ("ncclProfiler_v" + std::to_string(V)).c_str());
  if (table == nullptr) throw std::runtime_error(dlerror());
  return *static_cast<const abi::ProfilerTable<V>*>(table);
}

void must(abi::Result result) {
  if (result != abi::Result::success) throw std::runtime_error("a call of the profiler has failed");
}

abi::Event<5> event_of(int type, void* parent = nullptr) {
  abi::Event<5> event{};
  event.type = type;
  event.parentObj = parent;
  return event;
}

}  // namespace

NcclProfiler::NcclProfiler(int version, abi::Logger logger)
    : version_(version),
      logger_(logger),
      library_(load_plugin()),
      table4_(table_in<4>(library_)),
      table5_(table_in<5>(library_)) {}

NcclProfiler::~NcclProfiler() { dlclose(library_); }

void* NcclProfiler::init(uint64_t id, const char* name, int hosts, int ranks, int rank) {
  void* context = nullptr;
  must(version_ == 4 ? table4_.init(&context, &mask_, name, id, hosts, ranks, rank, logger_)
                     : table5_.init(&context, id, &mask_, name, hosts, ranks, rank, logger_));
  return context;
}

void NcclProfiler::finalize(void* context) const {
  if (context != nullptr) must((version_ == 4 ? table4_.finalize : table5_.finalize)(context));
}

// Version 4's type is one byte, and nothing says what lies in the padding after it.
void* NcclProfiler::start(void* context, const abi::Event<5>& event) const {
  void* handle = nullptr;
  if (abi::Event<5> copy = event; version_ == 5) {
    must(table5_.startEvent(context, &handle, &copy));
    return handle;
  }
  abi::Event<4> older;
  std::memcpy(&older, &event, sizeof older);
  std::memset(&older, 0xa5, sizeof event.type);
  older.type = static_cast<uint8_t>(event.type);
  must(table4_.startEvent(context, &handle, &older));
  return handle;
}

void NcclProfiler::record(void* handle, int state, abi::EventState* argument) const {
  if (handle == nullptr) return;
  must((version_ == 4 ? table4_.recordEventState : table5_.recordEventState)(handle, state,
                                                                             argument));
}

void NcclProfiler::stop(void* handle) const {
  if (handle != nullptr) must((version_ == 4 ? table4_.stopEvent : table5_.stopEvent)(handle));
}

void NcclProfiler::call(void* context, std::vector<Task>& group, bool captured) const {
  void* group_call = nullptr;
  for (Task& task : group) {
    task.mask = mask();
    if (version_ == 4 || task.mask == 0) continue;
    if (&task == &group.front()) {
      group_call = start(context, event_of(abi::event_group_call));
      record(group_call, state_group_start_stop, nullptr);
    }
    abi::Event<5> event =
        event_of(task.is_p2p() ? abi::event_p2p_call : abi::event_collective_call, group_call);
    if (task.is_p2p()) {
      event.p2pApi = {task.function.c_str(), task.count, task.type.c_str(), nullptr, captured};
    } else {
      event.collApi = {
          task.function.c_str(), task.count, task.type.c_str(), task.root, nullptr, captured};
    }
    stop(task.parent = start(context, event));
  }
  record(group_call, state_group_end_start, nullptr);
  if (!captured) launch(context, group);
  stop(group_call);
}

void NcclProfiler::launch(void* context, std::vector<Task>& group) const {
  if (std::ranges::all_of(group, [](const Task& it) { return it.mask == 0; })) return;
  void* plan = start(context, event_of(abi::event_group));
  if (version_ == 4 && plan == nullptr) return;
  for (Task& task : group) {
    if (version_ == 5 && task.function == "Broadcast") {  // as from 2.29.2 on
      task.mask = 0;
      continue;
    }
    abi::Event<5> event = event_of(task.is_p2p() ? abi::event_p2p : abi::event_collective,
                                   version_ == 4 ? plan : task.parent);
    if (task.is_p2p()) {
      event.p2p = {task.function.c_str(), nullptr, task.type.c_str(), task.count, task.root,
                   task.channels};
    } else {
      event.coll = {0,         task.function.c_str(), nullptr,       nullptr, task.count,
                    task.root, task.type.c_str(),     task.channels, 16,      task.algorithm,
                    "LL"};
    }
    task.handle = start(context, event);
  }
  for (const Task& task : group) stop(task.handle);
  stop(plan);
}

std::vector<void*> NcclProfiler::start_kernel(void* context, const Task& task,
                                              uint64_t stamp) const {
  std::vector<void*> channels;
  if ((task.mask & abi::event_kernel_channel) == 0) return channels;
  for (uint8_t channel = 0; channel < task.channels; ++channel) {
    abi::Event<5> event = event_of(abi::event_kernel_channel, task.handle);
    event.kernelCh = {channel, stamp};
    channels.push_back(start(context, event));
  }
  return channels;
}

void NcclProfiler::stop_kernel(const std::vector<void*>& channels, uint64_t stamp) const {
  for (void* handle : channels) {
    abi::EventState argument{stamp};
    record(handle, abi::state_kernel_channel_stop, &argument);
    stop(handle);
  }
}

}  // namespace weft::test
