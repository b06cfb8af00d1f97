// The wire that emulates a NIC, by its profile.
#include <cstring>
#include <utility>

#include "initiator.h"
#include "target.h"

namespace shim {
namespace {

// From later libfabric headers. Stated here afresh, so that a slip in the plugin's own copy shows.
enum Option : int {
  cuda_api_permitted = FI_OPT_FI_HMEM_P2P + 2,
  shared_memory_permitted,
  max_msg_size,
  max_tagged_size,
  max_rma_size,
  efa_rnr_retry = -(0xefa << 16),
  efa_emulated_read,
  efa_emulated_write,
  efa_emulated_atomics,
  efa_use_device_rdma,
  efa_send_in_order_128,
  efa_write_in_order_128,
};

template <class Value>
int answer(Value value, void* out, size_t* size) {
  if (*size < sizeof value) return -FI_ETOOSMALL;
  std::memcpy(out, &value, *size = sizeof value);
  return 0;
}

class Nic : public Wire {
 public:
  explicit Nic(Endpoint& endpoint) : endpoint_(endpoint) {}

  int set_option(int level, int option, const void* value, size_t size) override {
    require(!endpoint_.enabled, "an option was set after fi_enable");
    if (level != FI_OPT_ENDPOINT || machine().version < profile_.cuda_option_from)
      return -FI_ENOPROTOOPT;
    if (option == FI_OPT_FI_HMEM_P2P) return profile_.is_efa() ? 0 : -FI_ENOPROTOOPT;
    if (option != cuda_api_permitted && !profile_.is_efa()) return -FI_ENOPROTOOPT;
    require(size == sizeof(bool), "option {} takes a bool", option);
    const bool wanted = *static_cast<const bool*>(value);
    switch (option) {
      case cuda_api_permitted:
        if (machine().gpu_memory == GpuMemory::none) return -FI_EINVAL;
        if (profile_.cuda_calls_for_messages) return -FI_EOPNOTSUPP;
        return machine().gpu_memory == GpuMemory::copies && !wanted ? -FI_EOPNOTSUPP : 0;
      case shared_memory_permitted:
      case efa_use_device_rdma: return 0;
      case efa_send_in_order_128:
        return machine().in_order && profile_.tag_bits == 0 ? 0 : -FI_EOPNOTSUPP;
      case efa_write_in_order_128: return !wanted || machine().in_order ? 0 : -FI_EOPNOTSUPP;
      default: return -FI_ENOPROTOOPT;
    }
  }

  int get_option(int level, int option, void* value, size_t* size) override {
    if (level != FI_OPT_ENDPOINT || !profile_.is_efa()) return -FI_ENOPROTOOPT;
    switch (option) {
      case max_msg_size: return answer(profile_.largest_send, value, size);
      case max_rma_size: return answer(profile_.largest_transfer, value, size);
      case efa_emulated_read:
      case efa_emulated_write: return answer(false, value, size);
      default: return -FI_ENOPROTOOPT;
    }
  }

  int enable() override {
    if (domain_.nic.is(machine().broken)) return -FI_ENETDOWN;
    require(!profile_.cuda_calls_for_messages || (endpoint_.info->caps & FI_HMEM) == 0,
            "{} would pin the buffers of an endpoint with FI_HMEM by a CUDA call", profile_.name);
    return cable_.open(domain_.inner.get(), domain_.tcp.get());
  }

  int name(void* address, size_t* size) override {
    require(endpoint_.enabled, "an endpoint has no name before fi_enable");
    const size_t room = std::exchange(*size, profile_.address_size);
    if (room < profile_.address_size) return -FI_ETOOSMALL;
    std::memset(address, 0, profile_.address_size);
    std::memcpy(address, &cable_.name(), sizeof(Name));
    return 0;
  }

  ssize_t submit(Operation& operation) override {
    if (operation.receives()) {
      target_.post(operation);
      return 0;
    }
    if (operation.call == Call::write && operation.has(FI_REMOTE_CQ_DATA) && !writes_data()) {
      return -FI_ENOSYS;
    }
    initiator_.start(operation);
    // Manual progress: a post may as well wait for the next poll.
    if (domain_.dice.chance(0.5)) initiator_.send_pieces();
    return 0;
  }

  ssize_t cancel(Operation& operation) override {
    target_.cancel(operation);
    return 0;
  }

  void progress() override {
    const bool failing = domain_.link() == Link::failing;
    if (failing) initiator_.give_up(nullptr, FI_EHOSTUNREACH);
    target_.end_broken_reads();
    Cable::News news = cable_.poll();
    for (Packet& packet : news.packets) take(packet, failing);
    for (const Name& peer : news.gone) initiator_.give_up(&peer, profile_.unreachable);
    initiator_.send_pieces();
  }

 private:
  bool writes_data() const {
    // cxi has fi_writedata only with keys of its own choosing.
    return profile_.write_data && (!domain_.needs(FI_MR_ENDPOINT) || domain_.needs(FI_MR_PROV_KEY));
  }

  void take(Packet& packet, bool failing) {
    const Header header = packet.header();
    if (header.kind == Header::Kind::ping) return;
    const bool for_us = header.to == cable_.name() && !failing;
    if (header.kind == Header::Kind::acknowledgement || header.kind == Header::Kind::reply) {
      if (for_us) initiator_.take(packet);
    } else if (for_us) {
      target_.take(packet);
    } else {
      target_.acknowledge(header, FI_EHOSTUNREACH);
    }
  }

  Endpoint& endpoint_;
  Domain& domain_ = endpoint_.domain;
  const Profile& profile_ = *domain_.profile;
  Cable cable_;
  Initiator initiator_{endpoint_, cable_};
  Target target_{endpoint_, cable_};
};

}  // namespace

std::unique_ptr<Wire> emulated_nic(Endpoint& endpoint) { return std::make_unique<Nic>(endpoint); }

}  // namespace shim
