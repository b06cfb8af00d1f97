// Fabrics, domains and address tables.
#include <cstring>

#include "objects.h"
#include "offers.h"

namespace shim {
namespace {

Relaxed<uint64_t> domains_opened;

// Before 1.18.2, the tcp provider of today changes its tree of keys without a lock. In 1.17 it is
// called net.
bool locks_registration(const Domain& domain) {
  if (domain.profile != nullptr) return domain.profile->locks_registration;
  const std::string_view provider = domain.info->fabric_attr->prov_name;
  return real::version() > FI_VERSION(1, 18) || (provider != "net" && provider != "tcp");
}

int open_beneath(Domain& domain, fi_info* offer) {
  fid_fabric* fabric = domain.fabric.inner.get();
  if (domain.profile != nullptr) {
    if (domain.nic.is(machine().no_domain)) return -FI_ENOSYS;
    const std::vector<std::string>& interfaces = machine().interfaces;
    const std::string& interface = interfaces[domain.nic.number % interfaces.size()];
    if (const int error = real::tcp_on(interface.c_str(), domain.tcp)) return error;
    offer = domain.tcp.get();
    const auto open = [&](auto out) { return real::fabric(offer->fabric_attr, out, nullptr); };
    if (const int error = real::open(domain.tcp_fabric, open)) return error;
    fabric = domain.tcp_fabric.get();
  }
  return real::open(domain.inner, [&](auto out) { return fi_domain(fabric, offer, out, nullptr); });
}

int open_domain(fid_fabric* parent, fi_info* offer, fid_domain** out, void* context) {
  if (const int error = faults().fail(Call::domain)) return error;
  auto domain = std::make_unique<Domain>(Fabric::from(parent), *offer, context);
  if (const int error = open_beneath(*domain, offer)) return error;
  domain->fabric.domains.add(1);
  *out = domain.release();
  return 0;
}

int close_domain(fid_t object) {
  Domain& domain = Domain::from(object);
  require(domain.dependents == 0, "a domain was closed while another object depends on it");
  domain.fabric.domains.add(-1);
  delete &domain;
  return 0;
}

// From fi_cxi_ext.h. Stated here afresh, so that a slip in the plugin's own copy shows.
int control_domain(fid_t object, int command, void* argument) {
  constexpr int set_optimized_regions = -(0xccc << 16) + 5, set_key_cache = -(0xccc << 16) + 7;
  Domain& domain = Domain::from(object);
  const Visit visit(domain);
  if (domain.profile == nullptr) return fi_control(&domain.inner->fid, command, argument);
  if (domain.profile->provider != std::string_view("cxi")) return -FI_ENOSYS;
  if (!domain.needs(FI_MR_PROV_KEY)) return -FI_EINVAL;
  if (command != set_optimized_regions && command != set_key_cache) return -FI_EINVAL;
  (command == set_key_cache ? domain.key_cache : domain.optimized_regions) =
      *static_cast<const bool*>(argument);
  return 0;
}

int close_fabric(fid_t object) {
  require(Fabric::from(object).domains == 0, "a fabric was closed before its domains");
  delete &Fabric::from(object);
  return 0;
}

int try_wait(fid_fabric* fabric, fid_t* queues, int count) {
  for (int i = 0; i < count; ++i) {
    if (queues[i]->fclass == FI_CLASS_EQ) {
      fid_t inner = &EventQueue::from(queues[i]).inner->fid;
      if (const int error = fi_trywait(Fabric::from(fabric).inner.get(), &inner, 1)) return error;
      continue;
    }
    Queue& queue = Queue::from(queues[i]);
    const Visit visit(queue.domain);
    if (!queue.inner || queue.has_work()) return -FI_EAGAIN;
    fid_t inner = &queue.inner->fid;
    if (const int error = fi_trywait(Fabric::from(fabric).inner.get(), &inner, 1)) return error;
  }
  return 0;
}

int wait_on_set(fid_wait* object, int timeout) {
  const WaitSet& set = WaitSet::from(object);
  const Visit visit(set.queue->domain);
  return set.queue->has_work() ? 0 : set.inner->ops->wait(set.inner.get(), timeout);
}

int close_wait_set(fid_t object) {
  delete &WaitSet::from(object);
  return 0;
}

int open_wait_set(fid_fabric* parent, fi_wait_attr* attributes, fid_wait** out) {
  static fi_ops base{.size = sizeof base, .close = close_wait_set};
  static fi_ops_wait calls{.size = sizeof calls, .wait = wait_on_set};
  fid_fabric* fabric = Fabric::from(parent).inner.get();
  if (fabric == nullptr) return -FI_ENOSYS;
  auto set = std::make_unique<WaitSet>(FI_CLASS_WAIT, &base, nullptr);
  set->ops = &calls;
  const auto open = [&](auto inner) { return fabric->ops->wait_open(fabric, attributes, inner); };
  if (const int error = real::open(set->inner, open)) return error;
  *out = set.release();
  return 0;
}

int register_range(fid_t domain, const void* data, size_t size, uint64_t access, uint64_t offset,
                   uint64_t key, uint64_t flags, fid_mr** out, void* context) {
  const iovec range{const_cast<void*>(data), size};
  struct : fi_mr_attr {
    uint64_t later_fields[8];
  } attributes{};
  attributes.mr_iov = &range;
  attributes.iov_count = 1;
  attributes.access = access;
  attributes.offset = offset;
  attributes.requested_key = key;
  attributes.context = context;
  return open_region(domain, &attributes, flags, out);
}

int insert_address(fid_av* object, const void* address, size_t count, fi_addr_t* out,
                   uint64_t flags, void* context) {
  AddressTable& table = AddressTable::from(object);
  const Visit visit(table.domain);
  require(count == 1 && out != nullptr, "only one address at a time can be inserted");
  *out = FI_ADDR_NOTAVAIL;
  if (const int error = faults().fail(Call::av_insert)) return error;
  Name name;
  if (table.inner) {
    const int inserted = fi_av_insert(table.inner.get(), address, 1, out, flags, context);
    if (inserted != 1) return inserted;
  } else {
    // A provider reads the whole address, which a sanitizer should see.
    const std::string whole(static_cast<const char*>(address), table.domain.profile->address_size);
    std::memcpy(static_cast<void*>(&name), whole.data(), sizeof name);
    if (name.port == 0) return 0;
    *out = table.entries.empty() ? 0 : table.entries.rbegin()->first + 1;
  }
  if (table.entries.emplace(*out, name).second) counter(Count::addresses).add(1);
  return 1;
}

int remove_address(fid_av* object, fi_addr_t* entry, size_t count, uint64_t flags) {
  AddressTable& table = AddressTable::from(object);
  const Visit visit(table.domain);
  require(count == 1 && table.entries.erase(*entry) == 1, "an unknown address was removed");
  for (const auto& [address, operation] : table.domain.operations) {
    require(operation->endpoint->table != &table || operation->peer != *entry,
            "an address was removed while an operation uses it");
  }
  counter(Count::addresses).add(-1);
  return table.inner ? fi_av_remove(table.inner.get(), entry, 1, flags) : 0;
}

int close_table(fid_t object) {
  AddressTable& table = AddressTable::from(object);
  const Visit visit(table.domain);
  counter(Count::addresses).add(-static_cast<long>(table.entries.size()));
  return dispose(table, "an address table");
}

fi_ops fabric_base{.size = sizeof(fi_ops), .close = close_fabric};
fi_ops_fabric fabric_calls{.size = sizeof fabric_calls,
                           .domain = open_domain,
                           .passive_ep = open_listener,
                           .eq_open = open_events,
                           .wait_open = open_wait_set,
                           .trywait = try_wait};

fi_ops domain_base{.size = sizeof(fi_ops), .close = close_domain, .control = control_domain};
fi_ops_domain domain_calls{.size = sizeof domain_calls,
                           .av_open = open_table,
                           .cq_open = open_queue,
                           .endpoint = open_endpoint};
fi_ops_mr memory_calls{.size = sizeof memory_calls, .reg = register_range, .regattr = open_region};

fi_ops table_base{.size = sizeof(fi_ops), .close = close_table};
fi_ops_av table_calls{
    .size = sizeof table_calls, .insert = insert_address, .remove = remove_address};

}  // namespace

int open_fabric(fi_fabric_attr* attributes, fid_fabric** out, void* context) {
  if (const int error = faults().fail(Call::fabric)) return error;
  auto fabric = std::make_unique<Fabric>(FI_CLASS_FABRIC, &fabric_base, context);
  fabric->ops = &fabric_calls;
  fabric->api_version = attributes->api_version;
  fabric->profile = profile_of(*attributes);
  if (fabric->profile == nullptr) {
    const auto open = [&](auto inner) { return real::fabric(attributes, inner, nullptr); };
    if (const int error = real::open(fabric->inner, open)) return error;
  }
  *out = fabric.release();
  return 0;
}

Domain::Domain(Fabric& parent, const fi_info& offer, void* context)
    : Object(FI_CLASS_DOMAIN, &domain_base, context),
      fabric(parent),
      profile(parent.profile),
      info(fi_dupinfo(&offer)),
      nic(nic_of(offer, profile)),
      dice(domains_opened.add(1)) {
  ops = &domain_calls;
  mr = &memory_calls;
  key_cache = optimized_regions = profile && profile->caches_keys && needs(FI_MR_PROV_KEY);
}

Visit::Visit(Domain& domain, Kind kind) {
  if ((kind == Kind::data || !locks_registration(domain)) &&
      domain.info->domain_attr->threading == FI_THREAD_DOMAIN) {
    entered_ = &domain.entered;
    require(!entered_->exchange(true), "two threads are in one domain under FI_THREAD_DOMAIN");
  }
  lock_ = std::unique_lock(domain.mutex);
}

Visit::~Visit() {
  if (entered_ != nullptr) entered_->set(false);
}

AddressTable::AddressTable(Domain& parent, void* context)
    : Object(FI_CLASS_AV, &table_base, context), domain(parent) {
  ops = &table_calls;
}

int open_table(fid_domain* parent, fi_av_attr* attributes, fid_av** out, void* context) {
  Domain& domain = Domain::from(parent);
  const Visit visit(domain);
  if (const int error = faults().fail(Call::av_open)) return error;
  auto table = std::make_unique<AddressTable>(domain, context);
  if (domain.profile == nullptr) {
    const int error = real::open(table->inner, [&](auto inner) {
      return fi_av_open(domain.inner.get(), attributes, inner, nullptr);
    });
    if (error != 0) return error;
  }
  return hand_over(std::move(table), out);
}

}  // namespace shim
