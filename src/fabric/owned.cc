#include "fabric/owned.h"

#include <rdma/fi_errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/status.h"
#include "host/limits.h"

namespace weft {
namespace {

std::string likely_limit(long error, std::string_view call) {
  if (error == FI_EMFILE || short_of_descriptors()) return describe_limit(Resource::descriptors);
  if (error == FI_ENOMEM || (error == EPERM && call.starts_with("fi_mr"))) {
    return describe_limit(Resource::locked_memory);
  }
  return {};
}

}  // namespace

// A failed call has given back what it took, so a few may be free again.
bool short_of_descriptors() {
  std::array<int, 16> trials{};
  for (int& trial : trials) trial = eventfd(0, EFD_CLOEXEC);
  const bool lacking = std::ranges::count(trials, -1) > 0;
  for (const int trial : trials) {
    if (trial >= 0) close(trial);
  }
  return lacking;
}

OwnedInfo copy_info(const fi_info* info) {
  OwnedInfo copy(fi_dupinfo(info));
  if (!copy) throw std::bad_alloc();
  return copy;
}

void check(long result, std::string_view call, std::string_view nic) {
  if (result >= 0) return;
  if (result == -FI_EADDRINUSE) {
    throw PortInUse(Status::system_error, "{} failed on {}: its port is in use", call, nic);
  }
  const std::string limit = likely_limit(-result, call);
  throw Error(Status::system_error, "{} failed on {}: {}{}{}", call, nic,
              fi_strerror(static_cast<int>(-result)), limit.empty() ? "" : "; ", limit);
}

}  // namespace weft
