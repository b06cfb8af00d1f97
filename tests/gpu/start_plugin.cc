// Starts the plugin as NCCL does, and prints what a script may check: the log, each device's
// properties, the variables that start-up set, and the topology file.
//
// With TEST_USERFAULTFD=none the kernel refuses userfaultfd, and with user-mode it grants only the
// kind that needs no privilege.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <set>

#include "host/environment.h"
#include "host/files.h"
#include "shim/shim.h"
#include "support/plugin.h"

namespace weft::test {
namespace {

void say(const std::string& line) { std::puts(line.c_str()); }

std::set<std::string> all_variables() {
  std::set<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) entries.insert(*entry);
  return entries;
}

void list_devices() {
  const Plugin plugin;
  say(format("devices: {}", plugin.devices()));
  for (int device = 0; device < plugin.devices(); ++device) {
    const NetProperties it = plugin.properties(device);
    say(
        format("device: {} ptrSupport={} forceFlush={} regIsGlobal={} railId={} speed={} "
               "latency={} guid={:x} pciPath={}",
               it.name, it.ptr_support, it.force_flush, it.reg_is_global, it.rail_id, it.speed,
               it.latency, it.guid, it.pci_path));
  }
}

// `flags` is a mask, of which a call must have a bit to be let through.
void restrict_userfaultfd(uint32_t flags) {
  sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_userfaultfd, 0, 3),
                         BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args)),
                         BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, flags, 1, 0),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog program{std::size(rules), rules};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) {
    throw std::runtime_error("seccomp: " + errno_text(errno));
  }
  if (flags != 0 && close(static_cast<int>(syscall(SYS_userfaultfd, flags))) != 0) {
    say("this kernel has no user-mode userfaultfd");
  }
}

void run() {
  if (const std::string_view kind = variable("TEST_USERFAULTFD"); !kind.empty()) {
    restrict_userfaultfd(kind == "user-mode" ? 1 : 0);
  }
  if (variable("NCCL_SOCKET_IFNAME").empty()) setenv("NCCL_SOCKET_IFNAME", "lo", 1);
  const std::set<std::string> before = all_variables();
  const LogCapture log;
  say("init: " + result_name(status_of(list_devices)));
  for (const char* what : {"domain", "device_bytes", "device_reads"}) {
    if (shim::loaded()) say(format("count: {}={}", what, shim::count(what)));
  }

  // The library has been unloaded by now.
  for (const auto& [level, text] : log.lines()) {
    say((level == abi::LogLevel::warn ? "warn: " : "info: ") + text);
  }
  for (const std::string& entry : all_variables()) {
    if (!before.contains(entry)) say("set: " + entry);
  }
  say(read_file(std::string(variable("NCCL_TOPO_FILE"))).value_or("no topology file"));
}

}  // namespace
}  // namespace weft::test

int main() {
  try {
    weft::test::run();
  } catch (const std::exception& error) {
    std::puts(error.what());
    return 1;
  }
}
