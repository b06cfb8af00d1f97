// Any network plugin, loaded as NCCL loads it, behind one face for all table versions.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/status.h"
#include "tools/net_table_log.h"
#include "weft/abi/net.h"

namespace weft {

using NetHandle = std::array<std::byte, abi::handle_size>;

// What one `init` gives. Tables before v11 have no context and leave `handle` null.
struct NetContext {
  void* handle = nullptr;
  int traffic_class = -1;
};

// A field that the table's version lacks keeps the value given here.
struct NetProperties {
  std::string name;
  std::string pci_path;  // empty when the plugin gives none
  uint64_t guid = 0;
  int ptr_support = 0;
  int reg_is_global = 0;
  int force_flush = 0;
  int speed = 0;
  int port = 0;
  float latency = 0;
  int max_comms = 0;
  int max_recvs = 0;
  int device_type = 0;
  int device_version = 0;
  std::vector<int> members;
  size_t max_p2p_bytes = 0;
  size_t max_coll_bytes = 0;
  int max_multi_request = 1;
  int rail_id = -1;
  int plane_id = -1;
};

// One buffer of a send, a receive or a flush.
struct NetBuffer {
  void* data = nullptr;
  size_t size = 0;
  int tag = 0;
  void* region = nullptr;
};

// The calls return what the plugin returns, and the data calls allocate nothing. A call that the
// table lacks gives invalid_usage, except `finalize`, which then has nothing to do. The plugin's
// log lines go to whichever LogCapture objects are alive.
class NetTable {
 public:
  static constexpr int newest = 0;
  static constexpr size_t max_group = 16;  // buffers to one irecv or iflush

  // Throws Error if the file will not load or lacks the table. The destructor calls dlclose.
  explicit NetTable(const std::string& file, int version = newest);

  int version() const { return version_; }
  std::string name() const;
  bool can_fuse() const;
  bool can_register_dmabuf() const;

  // As in NCCL, a table before v11 is initialised once however often this is called.
  Status init(NetContext& context, uint64_t communicator = 0);
  Status finalize(const NetContext& context) const;
  Status devices(int& count) const;
  Status properties(int device, NetProperties& properties) const;
  Status fuse(std::span<const int> members, int& device) const;

  Status listen(const NetContext& context, int device, NetHandle& handle, void*& listener) const;
  Status connect(const NetContext& context, int device, NetHandle& handle, void*& comm) const;
  Status accept(void* listener, void*& comm) const;
  Status close_listen(void* listener) const;
  Status close_send(void* comm) const;
  Status close_recv(void* comm) const;

  Status reg_mr(void* comm, void* data, size_t size, int type, void*& region) const;
  Status reg_mr_dmabuf(void* comm, void* data, size_t size, int type, uint64_t offset,
                       int descriptor, void*& region) const;
  Status dereg_mr(void* comm, void* region) const;

  Status isend(void* comm, const NetBuffer& buffer, void*& request) const;
  Status irecv(void* comm, std::span<const NetBuffer> buffers, void*& request) const;
  Status iflush(void* comm, std::span<const NetBuffer> buffers, void*& request) const;
  Status test(void* request, int& done, int* sizes = nullptr) const;

 private:
  struct Unload {
    void operator()(void* library) const;
  };

  // Calls `body` with the table as its own type, abi::Net<V>.
  template <int V = abi::newest_net, class Body>
  auto visit(Body&& body) const;

  std::unique_ptr<void, Unload> library_;
  const void* table_ = nullptr;
  int version_ = 0;
  std::atomic<bool> initialised_ = false;
};

// NCCL's name for a result, such as "ncclRemoteError".
std::string result_name(Status status);

}  // namespace weft
