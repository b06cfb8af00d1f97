// One rank of a one-sided group, behind one face for all table versions. It calls the plugin as
// NCCL does, and throws Error with any other result than success. The plugin's log lines go to
// whichever LogCapture objects are alive.
#pragma once

#include <functional>

#include "tools/net_table.h"
#include "weft/abi/rma.h"

namespace weft {

struct RmaPlace {
  void* segment = nullptr;
  uint64_t offset = 0;
};

struct RmaSignal {
  RmaPlace word;
  uint32_t operation = abi::signal_increment;
  uint64_t value = 0;
};

// Where an operation is queued. A table that cannot say all of this says what it can.
struct RmaRoute {
  RmaRoute(int to, int on = 0, bool hint = false) : rank(to), queue(on), more(hint) {}

  int rank;
  int queue;
  bool more;  // another operation for the rank is about to follow
};

// What a registration gives. Before v14, kernels name a segment by a handle of their own.
struct SegmentHandles {
  void* owner = nullptr;
  void* user = nullptr;
};

struct RmaOptions {
  std::string file;  // whose network table must have been initialised
  int version = NetTable::newest;
  int device = 0;
  int rank = 0;
  int queues = 1;
};

class RmaComm {
 public:
  // Gives this rank's handle to the others, and returns those of all.
  using Gather = std::function<std::vector<NetHandle>(const NetHandle&)>;

  // Collective.
  RmaComm(const RmaOptions& options, const Gather& gather);
  RmaComm(const RmaComm&) = delete;
  RmaComm& operator=(const RmaComm&) = delete;
  ~RmaComm() { close(); }

  int version() const { return version_; }
  bool can_get() const { return version_ >= 13; }
  // The requests that NCCL may have open to one rank, in each queue.
  int depth() const { return depth_; }

  // Collective.
  SegmentHandles register_segment(void* data, size_t size, int type, uint64_t flags = 0) const;
  void deregister(SegmentHandles segment) const noexcept;

  // These return the request.
  void* put(RmaPlace from, RmaPlace to, size_t size, RmaRoute route) const;
  void* put(RmaPlace from, RmaPlace to, size_t size, RmaRoute route, RmaSignal signal) const;
  void* get(RmaPlace from, RmaPlace to, size_t size, RmaRoute route) const;
  // Makes visible what the gets have brought. Null if there is nothing to wait for.
  void* start_flush(void* segment) const;

  bool test(void* request) const;
  void progress() const;
  // False too where the table cannot say.
  bool has_failed() const;

  // Ends the queues, and leaves the group open.
  void destroy_queues() noexcept;

 private:
  // Calls `body` with the table as its own type, abi::Rma<V>.
  template <int V = abi::newest_rma, class Body>
  auto visit(Body&& body) const;
  template <int V, class Call, class... Arguments>
  void* start(const char* name, Call call, RmaRoute route, Arguments... arguments) const;

  void connect(const RmaOptions& options, const Gather& gather);
  void create_queues(int count, std::span<int> peers);
  void close() noexcept;

  std::shared_ptr<void> library_;
  const void* table_ = nullptr;
  int version_ = 0;
  int rank_;
  int depth_ = 0;
  void* context_ = nullptr;
  void* group_ = nullptr;
  void* queues_ = nullptr;  // the group itself before v13
  bool has_queues_ = false;
};

// The table that `library` exports for `version`, or null.
const void* find_rma_table(void* library, int version);

}  // namespace weft
