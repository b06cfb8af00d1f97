// A network of NICs in one thread, which moves only when it is told to. It takes the place of
// libfabric, so the product's lanes run on it unchanged.
//
// It promises less than any real provider: nothing keeps its order, a write lands in two halves,
// what was in flight when its endpoint closed may still arrive, and completions may come twice.
// Connected endpoints keep their order, and end as TCP's do; connections.cc has those.
#pragma once

#include <rdma/fi_eq.h>

#include <deque>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "base/clock.h"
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
  // Of a connected endpoint or a listener.
  struct ConnectionEvent {
    fid* object;
    uint32_t kind;
    int error = 0;
    size_t caller = 0;  // these two for a request
    uint64_t token = 0;
  };
  using Events = std::deque<ConnectionEvent>;
  struct Endpoint {
    Domain* domain;  // null once it is closed
    Port* port;
    std::deque<Receive> receives;
    // For a connected endpoint, or a listener.
    fid* object = nullptr;
    Events* events = nullptr;
    size_t peer = SIZE_MAX;
    bool connected = false;
    bool ended = false;
  };
  struct Region {
    Domain* domain;
    std::span<std::byte> memory;
    uint64_t access;
  };
  struct Transfer {
    enum class Kind { send, tagged, write, read, call, answer, end };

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
    uint64_t serial = 0;
    Time due{};
  };

  // There is one at a time, since libfabric's calls have no argument for it.
  Fabric(Dice& dice, AwakeClock::Source clock);
  ~Fabric();
  static Fabric& current();

  Faults faults;
  Time delay{};  // of each transfer
  Dice& dice() const { return dice_; }
  // Is told of each piece of memory that a NIC reads or writes.
  std::function<void(std::span<const std::byte>)> on_touch = [](auto) {};

  // May change each transfer as it is posted, as somebody on the path could.
  std::function<void(Transfer&)> tamper = [](Transfer&) {};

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
  size_t open_listener(const fi_fabric_attr* attributes);
  Endpoint& endpoint(size_t number) { return endpoints_[number]; }
  void call(size_t endpoint, size_t listener, uint64_t token);
  // `endpoint` is SIZE_MAX to turn the caller away.
  void answer(size_t caller, size_t endpoint);
  // The kernel of a process that has been killed closes its connections.
  void close_connections(int host);
  // From a post with FI_MORE until its doorbell, efa-direct holds a lock that polling needs.
  void check_doorbells(const Domain& polled) const;

 private:
  enum class Outcome { blocked, moved, over };

  Outcome advance(Transfer& transfer);
  Outcome land_message(Transfer& transfer, Endpoint& target);
  Outcome land_rma(Transfer& transfer, Endpoint& target);
  Outcome end(Transfer& transfer, int error);
  void add(Transfer transfer);
  void signal(Transfer::Kind kind, size_t from, size_t to, uint64_t data = 0);
  bool must_wait_its_turn(const Transfer& transfer, bool to_land) const;
  Outcome land_signal(const Transfer& transfer, Endpoint& target);
  void close_connection(size_t number);
  void end_connection(Endpoint& endpoint);
  void keep_copy(Transfer& transfer) const;
  void check_local(const Endpoint& endpoint, std::span<std::byte> buffer, void* descriptor) const;
  void complete(Domain& domain, const fi_cq_err_entry& entry);

  Dice& dice_;
  const AwakeClock::Source clock_;
  uint64_t last_serial_ = 0;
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
