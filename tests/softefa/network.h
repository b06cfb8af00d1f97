// What the NICs of all processes share, in one mapped file. Each process is a host of its own.
#pragma once

#include <atomic>

#include "machine.h"
#include "verbs.h"

namespace softefa {

// Of one host.
inline constexpr uint32_t most_queues = 192, most_keys = 1 << 16, most_handles = 1024;
inline constexpr uint16_t no_handle = 0xffff;

// The NIC's own status codes. The provider acts on these, and not on `ibv_wc_status`.
enum class Status : uint8_t {
  success = 0,
  bad_local_key = 5,
  bad_local_length = 6,
  bad_remote_address = 7,
  bad_remote_queue = 9,
  receiver_not_ready = 10,
  bad_remote_length = 11,
  unresponsive = 13,
  unknown_peer = 14,
  feature_mismatch = 18,
};

// One NIC of one process: the lower half of a GID.
struct Port {
  bool operator==(const Port&) const = default;

  pid_t process;
  uint16_t host, nic;
};

ibv_gid gid_of(Port port);
Port port_of(const ibv_gid& gid);

// In the tables below, a slot of zeros is free.
struct Key {
  uint32_t domain, value, access;
  uint64_t address, length;
};

// A domain has one address handle for each peer, however often it asks.
struct Handle {
  uint32_t domain, users;
  Port peer;
};

struct Receive {
  uint64_t id;
  uint32_t count;
  ibv_sge pieces[receive_pieces];
};

struct Completion {
  uint64_t id = 0;
  uint32_t queue = 0, generation = 0;
  ibv_wc_opcode opcode = IBV_WC_SEND;
  Status status = Status::success;
  // The rest is for arrivals.
  bool has_data = false, unsolicited = false;
  uint32_t length = 0, data = 0;
  Port source{};
  uint16_t source_queue = 0, source_handle = no_handle;
};

// Its producers hold the Lock, or are one thread. So do its consumers.
template <class Entry, uint32_t capacity>
struct Ring {
  void reset(uint32_t new_size) {
    size = new_size;
    pushed = popped = 0;
  }
  bool empty() const { return pushed == popped; }
  bool full() const { return pushed - popped == size; }
  const Entry& front() const { return entries[popped % size]; }
  void pop() { ++popped; }
  void push(const Entry& entry) {
    entries[pushed % size] = entry;
    ++pushed;
  }

  uint32_t size;  // a power of two
  std::atomic<uint32_t> pushed, popped;
  Entry entries[capacity];
};

using CompletionRing = Ring<Completion, completion_depth>;

struct QueuePair {
  uint32_t domain, generation, qkey;
  uint16_t nic, send_ring, receive_ring;
  uint8_t retries;  // after "receiver not ready"
  bool ready, unsolicited;
  Ring<Receive, receive_depth> receives;
};

struct alignas(65536) Host {
  // The handle by which `domain` knows `peer`, or `no_handle`.
  uint16_t handle_for(uint32_t domain, Port peer) const;
  bool permits(uint32_t domain, const ibv_sge& piece, uint32_t access) const;
  void complete(uint16_t ring, const Completion& completion);

  pid_t process;
  uint32_t serial;  // makes domains, keys and generations unique
  bool down[most_nics];
  Handle handles[most_handles];
  Key keys[most_keys];
  QueuePair queues[most_queues];
  CompletionRing rings[most_queues];
};

// Guards all of the network, and each process's requests in flight. The functions below need it.
class Lock {
 public:
  Lock();
  Lock(const Lock&) = delete;
  ~Lock();
};

Wire& wire();
Host& own_host();
Port own_port(uint16_t nic);
// Null once the process has died.
Host* host_at(Port port);
Host* host_of(pid_t process);

bool is_alive(pid_t process);

}  // namespace softefa
