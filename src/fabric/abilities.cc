#include "fabric/abilities.h"

#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include <chrono>

#include "base/pages.h"
#include "base/random.h"
#include "fabric/compat.h"
#include "fabric/domain.h"

namespace weft {
namespace {

template <class Value>
Value option(const Endpoint& endpoint, int name, Value otherwise) {
  Value value{};
  size_t size = sizeof value;
  const int result = fi_getopt(&endpoint.get()->fid, FI_OPT_ENDPOINT, name, &value, &size);
  return result == 0 ? value : otherwise;
}

// Writes to ourselves. `page` and `context` must outlive the endpoint.
bool write_data_works(Domain& domain, Endpoint& endpoint, const Pages& page, fi_context2& context) {
  const Memory memory{page.data(), page.size()};
  const Registration region(domain, &endpoint, memory, local_access | FI_REMOTE_WRITE,
                            random_token());
  const fi_addr_t self = endpoint.resolve(endpoint.address());
  const uint64_t target = remote_address(domain.nic(), memory, memory.data + 64);
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(2);
  ssize_t posted = -FI_EAGAIN;
  for (int completions = 0; completions < 2;) {  // the initiator's and the target's
    if (posted == -FI_EAGAIN) {
      posted = fi_writedata(endpoint.get(), memory.data, 8, region.descriptor(), 1, self, target,
                            region.key(), &context);
    }
    if (posted != 0 && posted != -FI_EAGAIN) return false;
    fi_cq_data_entry entry;
    const ssize_t read = fi_cq_read(domain.cq(), &entry, 1);
    if (read == -FI_EAVAIL || std::chrono::steady_clock::now() > deadline) return false;
    if (read == 1) ++completions;
  }
  return true;
}

}  // namespace

Abilities try_nic(const Nic& nic) {
  const fi_info& info = *nic.info;
  const Pages page(4096);
  fi_context2 context{};
  Domain domain(nic, 2048);
  Endpoint endpoint(domain);

  Abilities can;
  can.largest_send = can.largest_transfer = info.ep_attr->max_msg_size;
  if (compat::api_version() >= FI_VERSION(1, 22)) {
    can.largest_send = option(endpoint, compat::opt_max_msg_size, can.largest_send);
  }
  can.tagged = (info.caps & FI_TAGGED) != 0;
  can.write =
      info.domain_attr->cq_data_size >= 4 &&
      (!nic.quirks->write_data_unproven || write_data_works(domain, endpoint, page, context));
  can.prefers_tagged =
      nic.quirks->prefers_tagged ||
      (nic.quirks->may_emulate_writes && option(endpoint, compat::opt_efa_emulated_write, true));
  if (!can.write && !can.tagged) {
    throw Error(Status::system_error, "{} has neither tagged messages nor writes with data",
                nic.name);
  }
  return can;
}

}  // namespace weft
