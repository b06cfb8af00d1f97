#include "tools/loaded_plugin.h"

#include <sched.h>

#include <cstdlib>
#include <utility>

#include "base/settings_table.h"
#include "base/settings_values.h"
#include "host/environment.h"
#include "tools/output.h"
#include "tools/timed_socket.h"

namespace weft {

void prefer_loopback() {
  const Settings settings = survey_settings().settings;
  if (variable("NCCL_SOCKET_IFNAME").empty() && settings.nics.empty() &&
      !is_one_of("lo", settings.exclude_interfaces)) {
    setenv("NCCL_SOCKET_IFNAME", "lo", 1);
  }
}

void prepare_for_plugin() {
  setenv("NCCL_NET", "Libfabric", 1);
  raise_descriptor_limit();
}

void require(Status status, const char* call) {
  if (status == Status::success) return;
  throw Error(Status::system_error, "{} returned {}", call, result_name(status));
}

void keep_waiting(SteadyClock::time_point deadline, const char* for_what) {
  if (SteadyClock::now() > deadline) throw Error(Status::remote_error, "timed out {}", for_what);
  sched_yield();
}

LoadedPlugin::LoadedPlugin(const std::string& file, int version)
    : file_(file), log_(wanted_log_level()), table_(file, version) {
  require(table_.init(context_), "the plugin's init");
  try {
    int count = 0;
    require(table_.devices(count), "devices");
    if (count <= 0) throw Error(Status::system_error, "the plugin offers no device");
    for (int device = 0; device < count; ++device) {
      require(table_.properties(device, devices_.emplace_back()), "getProperties");
    }
  } catch (...) {
    table_.finalize(context_);
    throw;
  }
}

LoadedPlugin::~LoadedPlugin() { table_.finalize(context_); }

void LoadedPlugin::abandon_connects() {
  NetContext next;
  if (table_.init(next) == Status::success) table_.finalize(std::exchange(context_, next));
}

Duplex::Duplex(const LoadedPlugin& plugin, int device, std::span<std::byte> out,
               std::span<std::byte> in)
    : plugin_(plugin), table_(plugin.table()), device_(device), out_{out}, in_{in} {
  require(table_.listen(plugin_.context(), device_, handle_, listener_), "listen");
}

Duplex::~Duplex() {
  for (const Direction* direction : {&out_, &in_}) {
    if (direction->registered) table_.dereg_mr(direction->comm, direction->region);
  }
  if (out_.comm != nullptr) table_.close_send(out_.comm);
  if (in_.comm != nullptr) table_.close_recv(in_.comm);
  if (listener_ != nullptr) table_.close_listen(listener_);
}

bool Duplex::try_connect(NetHandle& theirs) {
  if (out_.comm == nullptr) {
    require(table_.connect(plugin_.context(), device_, theirs, out_.comm), "connect");
    if (out_.comm != nullptr) register_memory(out_);
  }
  if (in_.comm == nullptr) {
    require(table_.accept(listener_, in_.comm), "accept");
    if (in_.comm == nullptr) return false;
    require(table_.close_listen(std::exchange(listener_, nullptr)), "closeListen");
    register_memory(in_);
  }
  return out_.comm != nullptr;
}

void Duplex::register_memory(Direction& direction) {
  require(table_.reg_mr(direction.comm, direction.memory.data(), direction.memory.size(),
                        abi::ptr_host, direction.region),
          "regMr");
  direction.registered = true;
}

void* Duplex::try_send(size_t offset, size_t size) {
  void* request = nullptr;
  require(table_.isend(out_.comm, {&out_.memory[offset], size, 0, out_.region}, request), "isend");
  return request;
}

void* Duplex::try_receive(size_t offset, size_t size) {
  void* request = nullptr;
  const NetBuffer buffer{&in_.memory[offset], size, 0, in_.region};
  require(table_.irecv(in_.comm, {&buffer, 1}, request), "irecv");
  return request;
}

std::optional<size_t> Duplex::test(void* request) const {
  int done = 0;
  int size = 0;
  require(table_.test(request, done, &size), "test");
  if (done == 0) return std::nullopt;
  return size;
}

}  // namespace weft
