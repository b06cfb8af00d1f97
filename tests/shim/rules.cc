#include "rules.h"

#include <algorithm>
#include <cstring>

namespace shim {
namespace {

constexpr char scribble = 0x5c;

size_t context_size(const Endpoint& endpoint) {
  if ((endpoint.info->mode & FI_CONTEXT2) != 0) return sizeof(fi_context2);
  return (endpoint.info->mode & FI_CONTEXT) != 0 ? sizeof(fi_context) : 0;
}

void check_buffers(const Endpoint& endpoint, const Operation& operation) {
  const Domain& domain = endpoint.domain;
  const uint64_t access = completion_flags(operation.call) & ~(FI_MSG | FI_TAGGED | FI_RMA);
  for (size_t i = 0; i < operation.count; ++i) {
    const iovec& part = operation.parts[i];
    const Region* region = operation.regions[i];
    if (region == nullptr) {
      require(!domain.needs(FI_MR_LOCAL) || part.iov_len == 0 || operation.has(FI_INJECT),
              "a buffer has no descriptor under FI_MR_LOCAL");
      continue;
    }
    require(domain.regions.contains(region), "a descriptor is stale, or of another domain");
    if (part.iov_len == 0) continue;
    require(region->covers(part.iov_base, part.iov_len), "a buffer lies outside its region");
    require((region->access & access) != 0, "a region lacks the access for a {}",
            name_of(operation.call));
    require(!domain.needs(FI_MR_ENDPOINT) || (region->enabled && region->endpoint == &endpoint),
            "a region is not enabled on this endpoint under FI_MR_ENDPOINT");
    require(!region->device || !operation.has(FI_INJECT), "device memory was injected");
    require(!region->cuda || !domain.profile->cuda_calls_for_messages ||
                (completion_flags(operation.call) & FI_RMA) != 0,
            "a {} of device memory would take a CUDA call", name_of(operation.call));
  }
}

void check_limits(const Endpoint& endpoint, const Operation& operation, const Profile& profile) {
  const uint64_t needed = completion_flags(operation.call);
  require((endpoint.info->caps & needed) == needed, "the endpoint lacks the capability for a {}",
          name_of(operation.call));
  require(operation.count <= profile.iov_limit, "{} parts exceed iov_limit", operation.count);
  const bool sends = (needed & FI_SEND) != 0;
  require(operation.size <= (sends ? profile.largest_send : profile.largest_transfer),
          "{} bytes are too many for a {}", operation.size, name_of(operation.call));
  require(!operation.has(FI_INJECT) || operation.size <= profile.inject_size,
          "{} bytes exceed inject_size", operation.size);
  require(profile.tag_bits == 64 || operation.tag >> profile.tag_bits == 0,
          "tag {:#x} has more than {} bits", operation.tag, profile.tag_bits);
  // cxi copies a small transmit into its command, and before 2.0 may do so with CUDA.
  const bool from_gpu = operation.count > 0 && operation.regions[0] && operation.regions[0]->device;
  const bool copied = (sends || operation.call == Call::write) && from_gpu && operation.size > 0 &&
                      operation.size <= profile.inject_size &&
                      variable("FI_CXI_DISABLE_NON_INJECT_MSG_IDC") != "1";
  require(!copied || machine().version >= profile.cuda_option_from,
          "{} would copy {} bytes with a CUDA call", profile.name, operation.size);
  if (!operation.has(FI_REMOTE_CQ_DATA)) return;
  require(machine().version >= profile.write_data_from, "{} would lose completion data",
          profile.name);
  const size_t room = endpoint.info->domain_attr->cq_data_size;
  require(room == 8 || (room > 0 && operation.data >> 8 * room == 0),
          "completion data {:#x} exceeds cq_data_size", operation.data);
}

}  // namespace

void check_post(const Endpoint& endpoint, const Operation& operation) {
  require(endpoint.enabled, "an endpoint was used before fi_enable");
  if (endpoint.needs_connection()) {
    require(operation.receives() || endpoint.connected, "a {} was posted before FI_CONNECTED",
            name_of(operation.call));
  } else {
    require(operation.receives() || endpoint.table->entries.contains(operation.peer),
            "a peer is not in the address table");
  }
  const Profile* profile = endpoint.domain.profile;
  if (profile != nullptr) check_limits(endpoint, operation, *profile);
  check_buffers(endpoint, operation);
  if (context_size(endpoint) > 0 && operation.has(FI_COMPLETION)) {
    require(operation.context != nullptr, "an operation has no context");
    require(!endpoint.domain.contexts.contains(operation.context), "a context is already in use");
  }
}

void check_read(const Queue& queue) {
  if (queue.domain.profile == nullptr || !queue.domain.profile->cq_needs_its_endpoints) return;
  require(!queue.lost_an_endpoint && std::ranges::any_of(queue.endpoints, &Endpoint::enabled),
          "a queue was read before its endpoint was enabled, or after one was closed");
}

void check_poll(Domain& domain) {
  if (!domain.closed_a_busy_region || domain.profile == nullptr) return;
  domain.closed_a_busy_region = false;
  for (const auto& [address, operation] : domain.operations) {
    require(!operation->lost_its_region, "a region was closed while a {} uses it",
            name_of(operation->call));
  }
}

// Everything in flight may complete before the next poll.
void check_room(const Queue& queue) {
  if (queue.domain.profile == nullptr || !queue.domain.profile->cq_can_overrun) return;
  size_t worst = queue.entries.size();
  for (const Endpoint* endpoint : queue.endpoints) {
    if (endpoint->transmit_queue == &queue) worst += endpoint->transmits;
    if (endpoint->receive_queue == &queue) worst += endpoint->receives;
  }
  require(worst <= queue.size, "a completion queue of {} entries can overrun", queue.size);
}

void borrow_context(const Endpoint& endpoint, void* context) {
  if (context_size(endpoint) == 0) return;
  endpoint.domain.contexts.insert(context);
  std::memset(context, scribble, context_size(endpoint));
}

void return_context(const Endpoint& endpoint, const void* context) {
  if (endpoint.domain.contexts.erase(context) == 0) return;
  const std::string_view bytes(static_cast<const char*>(context), context_size(endpoint));
  require(bytes.find_first_not_of(scribble) == bytes.npos,
          "a context was changed before its completion");
}

}  // namespace shim
