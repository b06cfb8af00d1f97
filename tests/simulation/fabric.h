// A network of NICs in one thread, which moves only when it is told to. It takes the place of
// libfabric, so the product's lanes run on it unchanged.
//
// It promises less than any real provider: nothing keeps its order, a write lands in two halves,
// what was in flight when its endpoint closed may still arrive, and completions may come twice.
#pragma once

#include <rdma/fi_eq.h>

#include <deque>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "fabric/nic.h"
#include "simulation/dice.h"

namespace weft::sim {

// One NIC. A Nic's `info` points to it through its fabric's name.
struct Port {
  int host = 0;
  int network = 0;  // only ports of one network reach each other
  bool cut = false;
  bool dead = false;  // its process has been killed
};

class Fabric {
 public:
  struct Faults {
    size_t refusal_odds = 0;  // that a post is told to try again
    size_t repeat_odds = 0;   // that a completion comes again later
    size_t error_odds = 0;    // that an operation fails for no reason, before or after it lands
    bool cuts_are_silent = false;
    bool loses_arrivals = false;  // a write succeeds, and its target gets no completion
  };

  static constexpr uint64_t untagged = UINT64_MAX;

  struct Queue {
    std::deque<fi_cq_err_entry> entries;
  };
  struct Domain {
    const Nic* nic;
    Port* port;
    Queue queue;
  };
  struct Receive {
    void* context;
    std::span<std::byte> buffer;
    uint64_t tag = untagged;
  };
  struct Endpoint {
    Domain* domain;  // null once it is closed
    Port* port;
    std::deque<Receive> receives;
  };
  struct Region {
    Domain* domain;
    std::span<std::byte> memory;
    uint64_t access;
  };
  struct Transfer {
    enum class Kind { send, tagged, write, read };

    Kind kind;
    size_t from;
    size_t to;
    void* context;
    std::span<std::byte> buffer;
    uint64_t flags;
    uint64_t key;  // or the tag
    uint64_t address;
    uint64_t data;
    std::vector<std::byte>
        copy;  // which `buffer` names once its own is no longer the NIC's to read
    bool owes_completion = true;
    bool awaits_doorbell = false;
    unsigned halves_left = 3;  // bits
    bool landed = false;
  };

  // There is one at a time, since libfabric's calls have no argument for it.
  explicit Fabric(Dice& dice);
  ~Fabric();
  static Fabric& current();

  Faults faults;
  // Is told of each piece of memory that a NIC reads or writes.
  std::function<void(std::span<const std::byte>)> on_touch = [](auto) {};

  // The NIC's `info` must be its own.
  void plug(const Nic& nic, Port& port) { plugs_[nic.info->fabric_attr] = {&nic, &port, {}}; }

  // Moves one transfer a step, or repeats one completion. False if nothing could be moved.
  bool step();
  // Whether any queue has completions to read.
  bool has_completions() const;
  // So far: posts other than receives, and those of them without FI_MORE.
  uint64_t requests() const { return requests_; }
  uint64_t doorbells() const { return doorbells_; }

  // For the calls in provider.cc. Endpoints and regions are known by their numbers.
  Domain& open_domain(const fi_fabric_attr* attributes);
  size_t open_endpoint(Domain& domain);
  void close_endpoint(size_t number);
  uint64_t open_region(Domain& domain, std::span<std::byte> memory, uint64_t access);
  void close_region(uint64_t key) { regions_.erase(key); }
  ssize_t post(Transfer transfer, void* descriptor);
  ssize_t post(size_t endpoint, Receive receive, void* descriptor);
  void cancel(size_t endpoint, void* context);
  // From a post with FI_MORE until its doorbell, efa-direct holds a lock that polling needs.
  void check_doorbells(const Domain& polled) const;

 private:
  enum class Outcome { blocked, moved, over };

  Outcome advance(Transfer& transfer);
  Outcome land_message(Transfer& transfer, Endpoint& target);
  Outcome land_rma(Transfer& transfer, Endpoint& target);
  Outcome end(Transfer& transfer, int error);
  void keep_copy(Transfer& transfer) const;
  void check_local(const Endpoint& endpoint, std::span<std::byte> buffer, void* descriptor) const;
  void complete(Domain& domain, const fi_cq_err_entry& entry);

  Dice& dice_;
  std::map<const fi_fabric_attr*, Domain> plugs_;
  std::deque<Domain> domains_;
  std::deque<Endpoint> endpoints_;
  std::map<uint64_t, Region> regions_;
  uint64_t last_key_ = 0;
  std::vector<Transfer> transfers_;
  std::vector<std::pair<Domain*, fi_cq_err_entry>> repeats_;
  uint64_t requests_ = 0;
  uint64_t doorbells_ = 0;
};

}  // namespace weft::sim
