// A NIC, opened at start-up to find out what it can do. A domain is slow to open and a host may
// have 32 NICs, so every check of one NIC shares this one.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <string>

#include "base/pages.h"
#include "fabric/domain.h"

namespace weft {

class Trial {
 public:
  // Throws if the NIC will not open, or has neither carrier.
  explicit Trial(Nic nic);

  // With its Abilities filled in. Endpoints take their options from its GpuAbilities.
  Nic& nic() { return nic_; }

  // The result of setting a switch on an endpoint.
  int try_option(int option, bool value);
  // Whether the NIC can be asked to place each aligned 128 bytes of a write in order.
  bool orders_128_bytes();

  class Loopback;

 private:
  Abilities find_abilities();
  // Opens it, unless an earlier check has left it open.
  Endpoint& endpoint();
  // Closes it, unless it is `idle` and the provider's endpoints are scarce.
  void release_endpoint(bool idle);

  Nic nic_;
  Pages pages_;
  // These outlive the domain, whose queue may name them after a Loopback has given up.
  std::array<fi_context2, 2> contexts_{};
  Domain domain_;
  std::optional<Endpoint> endpoint_;
};

// By the name of the NIC.
using Trials = std::map<std::string, std::shared_ptr<Trial>>;

// Moves bytes through the NIC to the end of some memory, and back. Failures throw. A trial has one
// at a time.
class Trial::Loopback {
 public:
  static constexpr size_t size = 4096;

  Loopback(Trial& trial, const Memory& memory);
  Loopback(const Loopback&) = delete;
  Loopback& operator=(const Loopback&) = delete;
  ~Loopback() { end(); }

  // Each moves `size` bytes as a carrier would, and waits until the target has been told.
  void write(std::string_view bytes);
  void send_tagged(std::string_view bytes);
  // The same by a read of our own, as nic/copier.h does.
  void copy(std::string_view bytes);
  // Reads them back, as a flush does.
  std::string read();

 private:
  void end();
  template <class Post>
  void run(std::string_view call, int completions, Post post);
  void read_into(std::byte* sink, const Registration& local, uint64_t address, uint64_t key);

  Trial& trial_;
  Memory memory_;
  std::byte* far_bytes_;
  std::byte* near_bytes_;
  Registration near_;  // these end after the endpoint, except under FI_MR_ENDPOINT
  Registration far_;
  Endpoint* endpoint_ = nullptr;
  fi_addr_t self_ = FI_ADDR_UNSPEC;
  bool idle_ = true;  // the provider holds no operation of ours
};

}  // namespace weft
