// A plugin that is loaded, started and ready to connect. Here every failure throws.
#pragma once

#include <optional>
#include <span>

#include "base/clock.h"
#include "tools/net_table.h"

namespace weft {

// Keeps TCP on loopback, unless the user has chosen NICs.
void prefer_loopback();
// Asks for the plugin by name, so that it does not step aside, and lifts the limit on descriptors.
void prepare_for_plugin();

// Throws unless `status` is success.
void require(Status status, const char* call);

// For a polling loop: yields the CPU, and throws once the deadline has passed.
void keep_waiting(SteadyClock::time_point deadline, const char* for_what);

class LoadedPlugin {
 public:
  explicit LoadedPlugin(const std::string& file, int version = NetTable::newest);
  LoadedPlugin(const LoadedPlugin&) = delete;
  LoadedPlugin& operator=(const LoadedPlugin&) = delete;
  ~LoadedPlugin();

  const std::string& file() const { return file_; }
  const NetTable& table() const { return table_; }
  const NetContext& context() const { return context_; }
  const std::vector<NetProperties>& devices() const { return devices_; }
  LogCapture& log() { return log_; }
  // Frees the log lines that have piled up.
  void forget_log() { log_.clear(); }
  // NCCL's tables cannot cancel a `connect`, so this moves to a new context and ends the old one.
  // Every Duplex must be gone.
  void abandon_connects();

 private:
  std::string file_;
  LogCapture log_;
  NetTable table_;
  NetContext context_;
  std::vector<NetProperties> devices_;
};

// A connection each way between this process and another.
class Duplex {
 public:
  // Listens. Messages are sent from `out` and received into `in`, which must outlive this.
  Duplex(const LoadedPlugin& plugin, int device, std::span<std::byte> out, std::span<std::byte> in);
  Duplex(const Duplex&) = delete;
  Duplex& operator=(const Duplex&) = delete;
  ~Duplex();

  const NetHandle& handle() const { return handle_; }
  std::span<std::byte> out() const { return out_.memory; }
  std::span<std::byte> in() const { return in_.memory; }

  // Call it with the other end's handle, always at the same address, until it returns true.
  bool try_connect(NetHandle& theirs);

  // Each returns a request, or null for "call again".
  void* try_send(size_t offset, size_t size);
  void* try_receive(size_t offset, size_t size);
  // The size of the message, once the request is done.
  std::optional<size_t> test(void* request) const;

 private:
  struct Direction {
    std::span<std::byte> memory;
    void* comm = nullptr;
    void* region = nullptr;
    bool registered = false;
  };

  void register_memory(Direction& direction);

  const LoadedPlugin& plugin_;
  const NetTable& table_;
  int device_;
  NetHandle handle_{};
  void* listener_ = nullptr;
  Direction out_;
  Direction in_;
};

}  // namespace weft
