#include "fabric/domain.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <cerrno>
#include <cstring>

#include "base/log.h"
#include "base/status.h"
#include "fabric/cache_monitor.h"
#include "fabric/compat.h"

namespace weft {
namespace {

int set_flag(fid_ep* endpoint, int option, bool value) {
  return fi_setopt(&endpoint->fid, FI_OPT_ENDPOINT, option, &value, sizeof value);
}

// No provider takes a DSCP as it is: cxi refuses one, and the others ignore it. The labels follow
// the classes of RFC 4594.
uint32_t label_for(int type_of_service) {
  const int dscp = (type_of_service & 0xff) >> 2;
  if (dscp >= 40) return FI_TC_LOW_LATENCY;            // CS5, EF and above
  if (dscp == 1 || dscp == 8) return FI_TC_SCAVENGER;  // LE and CS1
  if (dscp > 8 && dscp < 16) return FI_TC_BULK_DATA;   // AF1x
  return FI_TC_BEST_EFFORT;
}

// It takes the place of a queue that must not be read, so that polling needs no test for that.
fi_ops_cq finding_nothing{.size = sizeof(fi_ops_cq),
                          .read = [](fid_cq*, void*, size_t) -> ssize_t { return -FI_EAGAIN; }};
fid_cq empty_queue{.ops = &finding_nothing};

}  // namespace

Address name_of(fid& endpoint, const Nic& nic) {
  Address address(largest_address, '\0');
  size_t size = address.size();
  check(fi_getname(&endpoint, address.data(), &size), "fi_getname", nic.name);
  address.resize(size);
  return address;
}

Owned<fid_fabric> open_fabric(const Nic& nic) {
  const OwnedInfo info = copy_info(nic.info.get());
  return make<fid_fabric>(nic.name, "fi_fabric",
                          [&](auto out) { return fi_fabric(info->fabric_attr, out, nullptr); });
}

Owned<fid_eq> open_event_queue(fid_fabric& fabric, const Nic& nic) {
  compat::Extended<fi_eq_attr> queue{};
  return make<fid_eq>(nic.name, "fi_eq_open",
                      [&](auto out) { return fi_eq_open(&fabric, &queue, out, nullptr); });
}

ConnectionEvent read_connection_event(fid_eq& queue) {
  alignas(fi_eq_cm_entry) std::byte bytes[sizeof(fi_eq_cm_entry) + 256];
  uint32_t kind = 0;
  errno = 0;  // tcp takes an old EAGAIN for the result of a short read, and then leaks the socket
  const ssize_t size = fi_eq_read(&queue, &kind, bytes, sizeof bytes, 0);
  if (size == -FI_EAVAIL) {
    compat::Extended<fi_eq_err_entry> entry{};
    if (fi_eq_readerr(&queue, &entry, 0) < 0) return {};
    return {.context = entry.context, .error = std::abs(entry.err)};
  }
  if (size < 0) return {};
  const auto& entry = *reinterpret_cast<const fi_eq_cm_entry*>(bytes);
  if (kind != FI_CONNREQ) {
    return {.context = entry.fid->context, .error = kind == FI_CONNECTED ? 0 : FI_ECONNRESET};
  }
  ConnectionEvent event{.request = OwnedInfo(entry.info)};
  if (size == sizeof entry + sizeof event.token) {
    std::memcpy(&event.token, bytes + sizeof entry, sizeof event.token);
  }
  return event;
}

Domain::Domain(const Nic& nic, size_t cq_size, bool waitable)
    : nic_(nic), cq_size_(cq_size), waitable_(waitable), fabric_(open_fabric(nic)) {
  const OwnedInfo info = copy_info(nic.info.get());
  try {
    domain_ = make<fid_domain>(nic.name, "fi_domain", [&](auto out) {
      return fi_domain(fabric_.get(), info.get(), out, nullptr);
    });
  } catch (const Error& error) {
    std::string hint = nic.quirks->needs_cache_monitor ? cache_monitor_obstacle() : "";
    if (hint.empty()) hint = nic.quirks->domain_hint;
    if (hint.empty()) throw;
    throw Error(error.status(), "{}; {}", error.what(), hint);
  }
  if (nic.quirks->caches_keys) {
    // Each key then opens only its own region, and ends with it.
    for (const int command : {compat::cxi_set_key_cache, compat::cxi_set_optimized_mrs}) {
      bool enabled = false;
      check(fi_control(&domain_->fid, command, &enabled), "fi_control", nic.name);
    }
  }
  if (waitable && !compat::has_working_trywait()) {
    fi_wait_attr set{FI_WAIT_FD, 0};
    wait_set_ = make<fid_wait>(nic.name, "fi_wait_open", [&](auto out) {
      return fabric_->ops->wait_open(fabric_.get(), &set, out);
    });
  }
  open_queue();
}

void Domain::open_queue() {
  compat::Extended<fi_cq_attr> queue{};
  queue.size = cq_size_;
  queue.format = FI_CQ_FORMAT_DATA;
  queue.wait_obj = waitable_ ? FI_WAIT_FD : FI_WAIT_NONE;
  if (wait_set_) {
    queue.wait_obj = FI_WAIT_SET;
    queue.wait_set = wait_set_.get();
  }
  cq_ = make<fid_cq>(nic_.name, "fi_cq_open",
                     [&](auto out) { return fi_cq_open(get(), &queue, out, nullptr); });
  if (waitable_) {
    check(fi_control(&cq_->fid, FI_GETWAIT, &wait_descriptor_), "FI_GETWAIT", nic_.name);
  }
  readable_ = cq_.get();
  hide_unreadable_queue();
}

fid_eq* Domain::connection_events() {
  if (!events_) events_ = open_event_queue(*fabric_, nic_);
  return events_.get();
}

fid_cq* Domain::queue_to_bind() {
  if (nic_.quirks->queue_for_each_endpoint) open_queue();
  return cq_.get();
}

void Domain::hide_unreadable_queue() {
  if (nic_.quirks->queue_for_each_endpoint) readable_ = &empty_queue;
}

FailedCompletion Domain::read_failure(bool explain) {
  char details[512] = {};
  compat::Extended<fi_cq_err_entry> entry{};
  entry.err_data = details;
  entry.err_data_size = sizeof details - 1;
  if (fi_cq_readerr(cq(), &entry, 0) != 1) return {};

  if ((entry.flags & FI_REMOTE_WRITE) != 0 && !nic_.writes_use_receives())
    entry.op_context = nullptr;
  const int error = std::abs(entry.err);
  if (error == FI_ECANCELED) return {entry.op_context, error};
  std::string words = fi_strerror(error);
  // Providers over IP report whatever errno happened to hold.
  if (explain && entry.prov_errno != 0 && !nic_.quirks->over_ip) {
    char buffer[512] = {};
    const char* more =
        fi_cq_strerror(cq(), entry.prov_errno, entry.err_data, buffer, sizeof buffer);
    if (more != nullptr && words != more) words += format(" ({})", printable(more));
  }
  return {entry.op_context, error, std::move(words)};
}

bool Domain::may_sleep() {
  if (wait_set_) return wait_set_->ops->wait(wait_set_.get(), 0) == -FI_ETIMEDOUT;
  fid* queue = &cq_->fid;
  return fi_trywait(fabric_.get(), &queue, 1) == 0;
}

Endpoint::Endpoint(Domain& domain, int traffic_class) : domain_(domain) {
  const Nic& nic = domain.nic();
  compat::Extended<fi_av_attr> table{};
  table.type = nic.info->domain_attr->av_type;
  av_ = make<fid_av>(nic.name, "fi_av_open",
                     [&](auto out) { return fi_av_open(domain.get(), &table, out, nullptr); });
  try {
    open(traffic_class);
  } catch (const Error& error) {
    if (traffic_class < 0) throw;
    open(-1);
    log::warn("Traffic class {} is not used: {}", traffic_class, error.what());
  }

  address_ = name_of(endpoint_->fid, nic);
  domain.on_endpoint_enabled();
}

void Endpoint::open(int traffic_class) {
  const Nic& nic = domain_.nic();
  const OwnedInfo info = copy_info(nic.info.get());
  if (traffic_class >= 0) info->tx_attr->tclass = label_for(traffic_class);
  if (nic.quirks->gpu_by_writes_only) {
    for (uint64_t* caps : {&info->caps, &info->tx_attr->caps, &info->rx_attr->caps}) {
      *caps &= ~FI_HMEM;
    }
  }
  endpoint_ = make<fid_ep>(nic.name, "fi_endpoint", [&](auto out) {
    return fi_endpoint(domain_.get(), info.get(), out, nullptr);
  });
  check(fi_ep_bind(get(), &av_->fid, 0), "fi_ep_bind", nic.name);
  check(fi_ep_bind(get(), &domain_.queue_to_bind()->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind",
        nic.name);
  set_options();
  check(fi_enable(get()), "fi_enable", nic.name);
}

// Most providers lack these options. Whether that is safe was settled by the GPUDirect checks.
void Endpoint::set_options() {
  const Nic& nic = domain_.nic();
  if (compat::api_version() < FI_VERSION(1, 18)) return;
  // A flush has to cross the NIC to mean anything.
  set_flag(get(), compat::opt_shared_memory_permitted, false);
  if (nic.gpu.direct) set_flag(get(), compat::opt_cuda_api_permitted, false);
  if (nic.gpu.ask_for_order) {
    check(set_flag(get(), compat::opt_efa_write_in_order_128, true), "fi_setopt", nic.name);
  }
}

fi_addr_t Endpoint::resolve(const Address& peer) {
  if (const auto known = peers_.find(peer); known != peers_.end()) {
    ++known->second.holders;
    return known->second.number;
  }
  // The provider reads as many bytes as its format has, whatever the peer sent.
  Address padded = peer;
  padded.resize(largest_address);
  fi_addr_t result = FI_ADDR_NOTAVAIL;
  const int inserted = fi_av_insert(av_.get(), padded.data(), 1, &result, 0, nullptr);
  check(inserted == 0 ? -FI_EADDRNOTAVAIL : inserted, "fi_av_insert", domain_.nic().name);
  if (fi_version() < domain_.nic().quirks->removes_displaced_from) keep_displaced_by(peer);
  peers_[peer] = {result, 1};
  return result;
}

// An EFA address begins with a GID and a queue pair's number. An earlier user of the two gets a
// holder that never lets go.
void Endpoint::keep_displaced_by(const Address& peer) {
  const Address queue_pair = peer.substr(0, 16 + 2);
  for (auto older = peers_.lower_bound(queue_pair);
       older != peers_.end() && older->first.starts_with(queue_pair); ++older) {
    ++older->second.holders;
  }
}

void Endpoint::release(const Address& peer) {
  Entry& entry = peers_.at(peer);
  if (--entry.holders > 0) return;
  fi_av_remove(av_.get(), &entry.number, 1, 0);
  peers_.erase(peer);
}

Registration::Registration(Domain& domain, const Endpoint* endpoint, const Memory& memory,
                           uint64_t access, uint64_t key) {
  const Nic& nic = domain.nic();
  const iovec range{memory.data, memory.size};
  const compat::DmaBuf dmabuf{
      memory.dmabuf, memory.dmabuf_offset, memory.size,
      reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(memory.data) - memory.dmabuf_offset)};
  const size_t key_bits = 8 * nic.info->domain_attr->mr_key_size;

  compat::Extended<fi_mr_attr> wish{};
  wish.mr_iov = memory.dmabuf < 0 ? &range : reinterpret_cast<const iovec*>(&dmabuf);
  wish.iov_count = 1;
  wish.access = access;
  if (!nic.needs(FI_MR_PROV_KEY)) {
    wish.requested_key = key_bits > 0 && key_bits < 64 ? key >> (64 - key_bits) : key;
  }
  if (memory.gpu >= 0) {
    wish.iface = nic.gpu.interface;
    wish.device.cuda = memory.gpu;
  }
  const uint64_t flags = memory.dmabuf < 0 ? 0 : compat::mr_dmabuf;
  region_ = make<fid_mr>(nic.name, "fi_mr_regattr",
                         [&](auto out) { return fi_mr_regattr(domain.get(), &wish, flags, out); });
  if (nic.needs(FI_MR_ENDPOINT)) {
    check(fi_mr_bind(region_.get(), &endpoint->get()->fid, 0), "fi_mr_bind", nic.name);
    check(fi_mr_enable(region_.get()), "fi_mr_enable", nic.name);
  }
  descriptor_ = fi_mr_desc(region_.get());
  key_ = fi_mr_key(region_.get());
}

}  // namespace weft
