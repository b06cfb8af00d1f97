// A libfabric domain with its completion queue, and the endpoints and registrations made in it.
// None of these classes locks: one thread at a time may use a domain and all that is in it.
#pragma once

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_eq.h>

#include <map>
#include <span>
#include <string>

#include "fabric/nic.h"
#include "fabric/owned.h"

namespace weft {

// An endpoint's name, in the provider's own format.
using Address = std::string;
inline constexpr size_t largest_address = 256;

Address name_of(fid& endpoint, const Nic& nic);

Owned<fid_fabric> open_fabric(const Nic& nic);
Owned<fid_eq> open_event_queue(fid_fabric& fabric, const Nic& nic);

// What has happened to a connected endpoint, or to a listener. It is blank if nothing has.
struct ConnectionEvent {
  void* context = nullptr;  // of the endpoint that has connected, or has failed to
  int error = 0;
  OwnedInfo request;   // of a caller
  uint64_t token = 0;  // that the caller gave, if it gave one
};
ConnectionEvent read_connection_event(fid_eq& queue);

struct FailedCompletion {
  void* context = nullptr;
  int error = 0;
  std::string words;  // the provider's own; none for FI_ECANCELED, which is routine
};

class Domain {
 public:
  // A `waitable` domain has a descriptor to sleep on. `nic` must outlive the domain.
  Domain(const Nic& nic, size_t cq_size, bool waitable = false);

  const Nic& nic() const { return nic_; }
  fid_domain* get() const { return domain_.get(); }
  // It can be read at any time, but may change as an endpoint opens or closes.
  fid_cq* cq() const { return readable_; }

  // Reads the entry for which fi_cq_read gave -FI_EAVAIL. rxm crashes if it is asked to `explain`
  // one after its endpoint has closed.
  FailedCompletion read_failure(bool explain);

  // The event queue of its connected endpoints, which is opened at the first call.
  fid_eq* connection_events();

  int wait_descriptor() const { return wait_descriptor_; }
  // Whether the descriptor will now announce the next piece of work.
  bool may_sleep();

 private:
  friend class Endpoint;

  void open_queue();
  // These three follow the life of an endpoint, for Quirks::queue_for_each_endpoint.
  fid_cq* queue_to_bind();
  void on_endpoint_enabled() { readable_ = cq_.get(); }
  void hide_unreadable_queue();

  const Nic& nic_;
  const size_t cq_size_;
  const bool waitable_;
  Owned<fid_fabric> fabric_;
  Owned<fid_domain> domain_;
  Owned<fid_wait> wait_set_;
  Owned<fid_cq> cq_;
  Owned<fid_eq> events_;
  fid_cq* readable_ = nullptr;
  int wait_descriptor_ = -1;
};

// A reliable-datagram endpoint, which reaches any number of peers.
class Endpoint {
 public:
  // `traffic_class` is NCCL's: an IP type-of-service byte, or -1.
  explicit Endpoint(Domain& domain, int traffic_class = -1);
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  ~Endpoint() { domain_.hide_unreadable_queue(); }

  fid_ep* get() const { return endpoint_.get(); }
  const Address& address() const { return address_; }
  // An address stays in the address vector until it has been released as often as it was resolved.
  // By then the provider must hold no work for it.
  fi_addr_t resolve(const Address& peer);
  void release(const Address& peer);

 private:
  struct Entry {
    fi_addr_t number;
    size_t holders;
  };

  void open(int traffic_class);
  void set_options();
  void keep_displaced_by(const Address& peer);

  Domain& domain_;
  Owned<fid_av> av_;
  Owned<fid_ep> endpoint_;
  Address address_;
  std::map<Address, Entry> peers_;
};

struct Memory {
  std::byte* data = nullptr;
  size_t size = 0;
  int gpu = -1;     // its ordinal; -1 for host memory
  int dmabuf = -1;  // a descriptor in which `data` lies at `dmabuf_offset`
  uint64_t dmabuf_offset = 0;
};

inline constexpr uint64_t local_access = FI_SEND | FI_RECV | FI_WRITE | FI_READ;

class Registration {
 public:
  Registration() = default;
  // `key` serves where the provider lets us choose. `endpoint` matters under FI_MR_ENDPOINT, where
  // the registration must end first.
  Registration(Domain& domain, const Endpoint* endpoint, const Memory& memory, uint64_t access,
               uint64_t key);

  explicit operator bool() const { return region_ != nullptr; }
  void* descriptor() const { return descriptor_; }
  uint64_t key() const { return key_; }

 private:
  Owned<fid_mr> region_;
  void* descriptor_ = nullptr;
  uint64_t key_ = 0;
};

// How a peer names `byte`, which lies in the registered `memory`.
inline uint64_t remote_address(const Nic& nic, const Memory& memory, const std::byte* byte) {
  return nic.needs(FI_MR_VIRT_ADDR) ? reinterpret_cast<uint64_t>(byte) : byte - memory.data;
}

}  // namespace weft
