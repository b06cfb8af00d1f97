#include "fabric/cache_monitor.h"

#include <fcntl.h>
#include <rdma/fabric.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/log.h"
#include "host/environment.h"
#include "platform/defaults.h"

namespace weft {
namespace {

constexpr const char* monitor_variable = "FI_MR_CACHE_MONITOR";
constexpr std::string_view no_userfaultfd =
    "the kernel refuses userfaultfd; allow it (vm.unprivileged_userfaultfd=1, and a container's "
    "seccomp filter), or set FI_MR_CACHE_MONITOR=kdreg2 where libfabric and the kernel have that";

// Asks as this libfabric will. Only from 2.0 does it ask for the kind that needs no privilege.
bool has_userfaultfd() {
  const auto opens = [](int flags) {
    const long descriptor = syscall(SYS_userfaultfd, O_CLOEXEC | flags);
    return descriptor >= 0 && close(static_cast<int>(descriptor)) == 0;
  };
  constexpr int user_mode_only = 1;  // from Linux 5.11
  return opens(0) || (fi_version() >= FI_VERSION(2, 0) && opens(user_mode_only));
}

}  // namespace

// kdreg2 is never chosen here: nothing tells whether libfabric was built with it, and to name a
// monitor that it lacks leaves it with none.
void choose_cache_monitor() {
  const bool possible = has_userfaultfd();
  const bool chosen = set_variable(monitor_variable, possible ? "userfaultfd" : "disabled",
                                   "the memhooks monitor can deadlock with a GPU driver");
  const std::string obstacle =
      chosen && !possible ? std::string(no_userfaultfd) : cache_monitor_obstacle();
  if (!obstacle.empty()) log::warn("cxi will map memory anew for each message: {}", obstacle);
}

std::string cache_monitor_obstacle() {
  const std::string_view monitor = variable(monitor_variable);
  if ((monitor == "userfaultfd" || monitor == "uffd") && !has_userfaultfd()) {
    return format("{} is {}, but {}", monitor_variable, monitor, no_userfaultfd);
  }
  if (monitor == "kdreg2" && access("/dev/kdreg2", R_OK | W_OK) != 0) {
    return format("{} is kdreg2, but /dev/kdreg2 cannot be opened; load its module, or unset that",
                  monitor_variable);
  }
  return {};
}

}  // namespace weft
