// The objects that the plugin is given in place of libfabric's. Each either wraps the real
// provider's, or, under a profile, is part of an emulated NIC.
#pragma once

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include <deque>
#include <map>
#include <mutex>
#include <set>

#include "device_memory.h"
#include "faults.h"
#include "profile.h"
#include "real.h"
#include "wire.h"

namespace shim {

// Every libfabric object starts with its `fid`.
template <class Ours, class Theirs>
struct Object : Theirs {
  Object(size_t kind, fi_ops* operations, void* context) : Theirs{{kind, context, operations}} {}

  static Ours& from(fid_t object) { return from(reinterpret_cast<Theirs*>(object)); }
  static Ours& from(Theirs* object) { return *static_cast<Ours*>(object); }

  int dependents = 0;  // the objects that must close before this one
};

struct Fabric : Object<Fabric, fid_fabric> {
  using Object::Object;

  const Profile* profile = nullptr;
  real::Owned<fid_fabric> inner;
  Relaxed<int> domains;
  Alive<Count::fabrics> alive;
};

struct Domain : Object<Domain, fid_domain> {
  Domain(Fabric& parent, const fi_info& offer, void* context);

  bool needs(int mr_mode) const { return (info->domain_attr->mr_mode & mr_mode) != 0; }
  // The one that has been out of use for longest.
  RealContext& take_real_context();
  Link link() const { return faults().link(nic); }

  Fabric& fabric;
  const Profile* const profile;
  const real::Owned<fi_info> info;
  const NicName nic;
  Dice dice;

  real::Owned<fi_info> tcp;  // these two under a profile, where `inner` is tcp's
  real::Owned<fid_fabric> tcp_fabric;
  real::Owned<fid_domain> inner;

  std::map<const void*, std::unique_ptr<Operation>> operations;  // by their own address
  std::set<const void*> contexts;  // the caller's, that are the provider's for now
  std::unique_ptr<RealContext[]> real_contexts;
  size_t real_contexts_taken = 0;
  std::map<uint64_t, Region*> regions_by_key;
  std::set<const void*> regions;
  // cxi's two switches. With either, a key can name other memory after its region has ended.
  bool key_cache = false;
  bool optimized_regions = false;
  std::map<uint64_t, std::byte*> cached_keys;  // where each began, even after its region's end
  bool closed_a_busy_region = false;
  LateWrites late_writes;

  std::mutex mutex;
  Relaxed<bool> entered;
  Alive<Count::domains> alive;
};

// Held during every call into a domain. Under FI_THREAD_DOMAIN it takes no lock, but checks that
// the caller has one.
class Visit {
 public:
  // Registration is a control call, which most providers let run beside any other.
  enum class Kind { data, control };

  explicit Visit(Domain& domain, Kind kind = Kind::data);
  Visit(const Visit&) = delete;
  ~Visit();

 private:
  std::unique_lock<std::mutex> lock_;
  Relaxed<bool>* entered_ = nullptr;
};

struct AddressTable : Object<AddressTable, fid_av> {
  AddressTable(Domain& parent, void* context);

  Domain& domain;
  real::Owned<fid_av> inner;
  std::map<fi_addr_t, Name> entries;  // the names matter only under a profile
  Alive<Count::avs> alive;
};

struct Region : Object<Region, fid_mr> {
  Region(Domain& parent, void* context);

  bool covers(const void* start, size_t length) const {
    const size_t offset = reinterpret_cast<uintptr_t>(start) - reinterpret_cast<uintptr_t>(data);
    return offset <= size && length <= size - offset;
  }

  Domain& domain;
  real::Owned<fid_mr> inner;
  std::byte* data = nullptr;
  size_t size = 0;
  uint64_t access = 0;
  uint64_t key_to_be = 0;
  std::shared_ptr<DeviceMemory> device;  // null for host memory
  bool cuda = false;
  Endpoint* endpoint = nullptr;  // under FI_MR_ENDPOINT
  bool enabled = false;
  Alive<Count::regions> alive;
};

struct Queue : Object<Queue, fid_cq> {
  struct Entry {
    Completion completion;
    const Endpoint* source = nullptr;  // null where the real provider does not say
    Clock::time_point due;
    int polls_to_wait = 0;
    bool overdue = false;  // its endpoint has closed, so nothing may hold it back
    bool repeated = false;
  };

  Queue(Domain& parent, void* context);

  void push(const Completion& completion, const Endpoint* source);
  // Moves the real provider's completions here.
  void collect();
  void forget(const Endpoint& closed);
  bool has_work() const;

  Domain& domain;
  real::Owned<fid_cq> inner;
  size_t size = 0;
  size_t entry_size = 0;
  std::vector<Endpoint*> endpoints;
  std::deque<Entry> entries;
  std::multimap<Clock::time_point, Completion> repeats;  // by when they come again
  bool error_announced = false;                          // the first entry must stay first
  bool lost_an_endpoint = false;
  Alive<Count::cqs> alive;
};

// Of the real provider only, and for one queue.
struct WaitSet : Object<WaitSet, fid_wait> {
  using Object::Object;

  real::Owned<fid_wait> inner;
  Queue* queue = nullptr;
};

// Of the real provider only.
struct EventQueue : Object<EventQueue, fid_eq> {
  using Object::Object;

  real::Owned<fid_eq> inner;
  Relaxed<int> users;  // the endpoints bound to it, which may be of several domains
  Alive<Count::eqs> alive;
};

struct Endpoint : Object<Endpoint, fid_ep> {
  Endpoint(Domain& parent, const fi_info& offer, void* context);

  ssize_t post(Operation request);
  ssize_t cancel(void* context);
  // Ends `operation`, which is then gone.
  void complete(Operation& operation, int error, size_t length = 0, uint64_t flags = 0,
                uint64_t data = 0);
  void progress();
  void abandon_operations();
  bool needs_connection() const { return info->ep_attr->type == FI_EP_MSG; }

  Domain& domain;
  const real::Owned<fi_info> info;
  AddressTable* table = nullptr;
  EventQueue* events = nullptr;
  Queue* transmit_queue = nullptr;
  Queue* receive_queue = nullptr;
  bool enabled = false;
  Relaxed<bool> connected;  // the caller has read FI_CONNECTED
  fid_ep* inner = nullptr;  // the real provider's, which `wire` owns
  size_t transmits = 0;
  size_t receives = 0;
  std::deque<Operation*> held;  // transmits that a fault keeps from the wire
  std::unique_ptr<Wire> wire;
  Alive<Count::endpoints> alive;
};

// Each opens an object as its libfabric namesake does.
int open_fabric(fi_fabric_attr* attributes, fid_fabric** out, void* context);
int open_events(fid_fabric* fabric, fi_eq_attr* attributes, fid_eq** out, void* context);
int open_listener(fid_fabric* fabric, fi_info* offer, fid_pep** out, void* context);
int open_table(fid_domain* domain, fi_av_attr* attributes, fid_av** out, void* context);
int open_queue(fid_domain* domain, fi_cq_attr* attributes, fid_cq** out, void* context);
int open_endpoint(fid_domain* domain, fi_info* offer, fid_ep** out, void* context);
int open_region(fid_t domain, const fi_mr_attr* attributes, uint64_t flags, fid_mr** out);

// The data transfer calls.
extern fi_ops_msg message_calls;
extern fi_ops_tagged tagged_calls;
extern fi_ops_rma rma_calls;

// Ends an object's life, for its `close` operation.
template <class Ours>
int dispose(Ours& object, std::string_view what) {
  Domain& domain = object.domain;
  require(object.dependents == 0, "{} was closed while another object depends on it", what);
  --domain.dependents;
  delete &object;
  return 0;
}

// Gives a new object to the caller.
template <class Ours, class Theirs>
int hand_over(std::unique_ptr<Ours> object, Theirs** out) {
  ++object->domain.dependents;
  *out = object.release();
  return 0;
}

}  // namespace shim
