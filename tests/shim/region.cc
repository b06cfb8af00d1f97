// Memory registration.
#include <fcntl.h>

#include "objects.h"

namespace shim {
namespace {

// From libfabric 1.20. Stated here afresh, so that a slip in the plugin's own copy shows.
constexpr uint64_t dmabuf_flag = 1ULL << 40;
struct DmaBuf {
  int fd;
  uint64_t offset;
  size_t len;
  void* base_addr;
};

constexpr uint64_t remote_access = FI_REMOTE_READ | FI_REMOTE_WRITE;

long writable_bytes(const Region& region) {
  return (region.access & FI_REMOTE_WRITE) != 0 ? static_cast<long>(region.size) : 0;
}

int locate(Region& region, const fi_mr_attr& attributes, uint64_t flags) {
  require(attributes.iov_count == 1, "a region has one range");
  if ((flags & dmabuf_flag) == 0) {
    region.data = static_cast<std::byte*>(attributes.mr_iov->iov_base);
    region.size = attributes.mr_iov->iov_len;
    return 0;
  }
  const auto& dmabuf = *reinterpret_cast<const DmaBuf*>(attributes.mr_iov);
  region.data =
      reinterpret_cast<std::byte*>(reinterpret_cast<uintptr_t>(dmabuf.base_addr) + dmabuf.offset);
  region.size = dmabuf.len;
  return fcntl(dmabuf.fd, F_GETFD) < 0 ? -FI_EBADF : 0;
}

int reach_device(Region& region, fi_hmem_iface interface, bool dmabuf) {
  const Domain& domain = region.domain;
  if (dmabuf) {
    require(machine().version >= domain.profile->dmabuf_from,
            "{} would misread a registration with FI_MR_DMABUF", domain.profile->name);
  }
  if (interface == FI_HMEM_SYSTEM) return dmabuf ? -FI_EINVAL : 0;
  require((domain.info->caps & FI_HMEM) != 0, "device memory was registered without FI_HMEM");
  require(machine().version < domain.profile->gpu_cache_from || domain.needs(FI_MR_VIRT_ADDR),
          "{} could misplace offsets into device memory", domain.profile->name);
  if (machine().gpu_memory == (dmabuf ? GpuMemory::peermem : GpuMemory::dmabuf)) {
    return dmabuf ? -FI_EOPNOTSUPP : -FI_EFAULT;
  }
  region.cuda = interface == FI_HMEM_CUDA;
  if (region.cuda && !dmabuf && domain.profile->needs_gpu_context && !has_cuda_context()) {
    return -FI_EIO;
  }
  region.device = DeviceMemory::reach(interface, region.data);
  if (!region.device) return -FI_EFAULT;
  if (dmabuf) counter(Count::dmabufs).add(1);
  return 0;
}

int choose_key(Region& region, uint64_t requested) {
  Domain& domain = region.domain;
  const uint64_t largest = ~0ULL >> (64 - 8 * domain.info->domain_attr->mr_key_size);
  if (domain.needs(FI_MR_PROV_KEY)) {
    do {
      requested = domain.dice.roll() & largest;
    } while (domain.regions_by_key.contains(requested));
  }
  require(requested <= largest, "key {:#x} is longer than mr_key_size", requested);
  region.key_to_be = requested;
  if ((region.access & remote_access) == 0) return 0;
  if (domain.key_cache) domain.cached_keys[requested] = region.data;
  if (domain.key_cache || domain.optimized_regions) counter(Count::lasting_keys).add(1);
  return domain.regions_by_key.emplace(requested, &region).second ? 0 : -FI_ENOKEY;
}

void enable(Region& region) {
  region.enabled = true;
  region.key = region.key_to_be;
}

int emulate(Region& region, const fi_mr_attr& attributes, uint64_t flags) {
  if (region.size == 0 || region.data == nullptr) return -FI_EINVAL;
  if (const int error = reach_device(region, attributes.iface, flags & dmabuf_flag)) return error;
  if (const int error = choose_key(region, attributes.requested_key)) return error;
  if (!region.domain.needs(FI_MR_ENDPOINT)) enable(region);
  return 0;
}

int pass_on(Region& region, const fi_mr_attr& attributes, uint64_t flags) {
  require(!region.domain.needs(FI_MR_ENDPOINT), "a real FI_MR_ENDPOINT provider is not supported");
  const int error = real::open(region.inner, [&](auto out) {
    return fi_mr_regattr(region.domain.inner.get(), &attributes, flags, out);
  });
  if (error != 0) return error;
  region.key_to_be = fi_mr_key(region.inner.get());
  enable(region);
  return 0;
}

int bind_region(fid_t object, fid_t other, uint64_t /*flags*/) {
  Region& region = Region::from(object);
  const Visit visit(region.domain, Visit::Kind::control);
  if (const int error = faults().fail(Call::mr_bind)) return error;
  require(other->fclass == FI_CLASS_EP && !region.enabled && region.endpoint == nullptr,
          "a region is bound once, to an endpoint, under FI_MR_ENDPOINT");
  Endpoint& endpoint = Endpoint::from(other);
  require(endpoint.enabled && &endpoint.domain == &region.domain,
          "a region was bound to an endpoint that is not enabled, or not of its domain");
  region.endpoint = &endpoint;
  ++endpoint.dependents;
  return 0;
}

int control_region(fid_t object, int command, void* /*argument*/) {
  Region& region = Region::from(object);
  const Visit visit(region.domain, Visit::Kind::control);
  if (command != FI_ENABLE) return -FI_ENOSYS;
  if (const int error = faults().fail(Call::mr_enable)) return error;
  require(region.endpoint != nullptr, "a region was enabled before it was bound");
  enable(region);
  return 0;
}

// A region may close under an operation only on the way to closing its endpoint, which is the order
// that FI_MR_ENDPOINT demands. The next poll checks that.
void orphan_operations(Region& region) {
  for (const auto& [address, operation] : region.domain.operations) {
    for (Region*& used : operation->regions) {
      if (used != &region) continue;
      used = nullptr;
      operation->lost_its_region = region.domain.closed_a_busy_region = true;
    }
  }
}

int close_region(fid_t object) {
  Region& region = Region::from(object);
  Domain& domain = region.domain;
  const Visit visit(domain, Visit::Kind::control);
  orphan_operations(region);
  domain.late_writes.land(Clock::time_point::max(), &region);
  counter(Count::writable_bytes).add(-writable_bytes(region));
  if (!region.inner && (region.access & remote_access) != 0) {
    domain.regions_by_key.erase(region.key_to_be);
  }
  domain.regions.erase(&region);
  if (region.endpoint != nullptr) --region.endpoint->dependents;
  return dispose(region, "a region");
}

fi_ops region_base{
    .size = sizeof(fi_ops), .close = close_region, .bind = bind_region, .control = control_region};

}  // namespace

Region::Region(Domain& parent, void* context)
    : Object(FI_CLASS_MR, &region_base, context), domain(parent) {
  mem_desc = this;
  key = FI_KEY_NOTAVAIL;
}

int open_region(fid_t parent, const fi_mr_attr* attributes, uint64_t flags, fid_mr** out) {
  Domain& domain = Domain::from(parent);
  const Visit visit(domain, Visit::Kind::control);
  if (const int error = faults().fail(Call::mr_reg)) return error;
  auto region = std::make_unique<Region>(domain, attributes->context);
  region->access = attributes->access;
  if (const int error = locate(*region, *attributes, flags)) return error;
  const auto open = domain.profile != nullptr ? emulate : pass_on;
  if (const int error = open(*region, *attributes, flags)) return error;
  domain.regions.insert(region.get());
  counter(Count::writable_bytes).add(writable_bytes(*region));
  return hand_over(std::move(region), out);
}

}  // namespace shim
