// What carries an endpoint's operations: the real provider, or an emulated NIC.
#pragma once

#include <rdma/fi_eq.h>
#include <sys/uio.h>

#include <array>
#include <memory>

#include "settings.h"

namespace shim {

struct Endpoint;
struct Operation;
struct Region;

// What the real provider is given as an operation's context. It outlives the operation, since efa
// may complete one twice.
struct RealContext {
  fi_context2 scratch;
  Operation* operation;  // null once that has ended
  void* callers;
};

using Completion = fi_cq_err_entry;

// An emulated endpoint: the tcp endpoint beneath, and a number that tells its incarnations apart.
struct Name {
  uint32_t host = 0;
  uint16_t port = 0;
  uint16_t incarnation = 0;

  auto operator<=>(const Name&) const = default;  // NOLINT(modernize-use-nullptr)
};

// Any data transfer call, in one form.
struct Operation {
  static constexpr size_t most_parts = 4;

  Call call = Call::send;
  void* context = nullptr;
  uint64_t flags = 0;
  fi_addr_t peer = FI_ADDR_UNSPEC;
  uint64_t tag = 0;
  uint64_t ignore = 0;
  uint64_t data = 0;
  uint64_t address = 0;
  uint64_t key = 0;

  size_t count = 0;
  std::array<iovec, most_parts> parts{};
  std::array<Region*, most_parts> regions{};
  size_t size = 0;

  Endpoint* endpoint = nullptr;
  RealContext* real_context = nullptr;
  std::vector<std::byte> injected;
  Clock::time_point due;
  bool lost_its_region = false;

  bool receives() const { return call == Call::recv || call == Call::trecv; }
  bool has(uint64_t flag) const { return (flags & flag) != 0; }
};

// What a call needs as capabilities, and its completion reports.
constexpr uint64_t completion_flags(Call call) {
  switch (call) {
    case Call::send: return FI_MSG | FI_SEND;
    case Call::recv: return FI_MSG | FI_RECV;
    case Call::tsend: return FI_TAGGED | FI_SEND;
    case Call::trecv: return FI_TAGGED | FI_RECV;
    case Call::write: return FI_RMA | FI_WRITE;
    default: return FI_RMA | FI_READ;
  }
}

// The calls return what libfabric's would. Operations end through Endpoint::complete.
class Wire {
 public:
  virtual ~Wire() = default;

  virtual int set_option(int level, int option, const void* value, size_t size) = 0;
  virtual int get_option(int level, int option, void* value, size_t* size) = 0;
  // The endpoint has its queues, and its address table if it needs one, by now.
  virtual int enable() = 0;
  virtual int name(void* address, size_t* size) = 0;

  virtual ssize_t submit(Operation& operation) = 0;
  virtual ssize_t cancel(Operation& operation) = 0;
  virtual void progress() = 0;
};

int open_passage(Endpoint& endpoint, std::unique_ptr<Wire>& out);
std::unique_ptr<Wire> emulated_nic(Endpoint& endpoint);

}  // namespace shim
