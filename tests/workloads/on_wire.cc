// usage: on-wire HOSTS RATE ROUND_TRIP COMMAND...
//
// Runs a command beside an emulated wire. TEST_HOSTS gives it the id of one thread on each host,
// whose namespaces and CPUs it can take, as `nsenter --target` and `taskset` do.
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <future>
#include <thread>

#include "base/status.h"
#include "tools/wire/wire.h"

namespace weft {
namespace {

// The thread lives as long as the process.
pid_t start_thread_on(const EmulatedWire& wire, size_t host) {
  std::packaged_task<pid_t()> enter([&wire, host] { return wire.enter(host), gettid(); });
  std::future<pid_t> id = enter.get_future();
  std::thread([enter = std::move(enter)]() mutable {
    for (enter();;) pause();
  }).detach();
  return id.get();
}

int run(char** arguments) {
  const size_t hosts = std::stoul(arguments[1]);
  std::optional<WireShape> shape;
  rate_option.set(shape, arguments[2]);
  round_trip_option.set(shape, arguments[3]);
  EmulatedWire wire(hosts, shape.value(), WireCpus::deal(hosts));
  wire.spin(true);

  std::string ids;
  for (size_t host = 0; host < hosts; ++host) ids += format("{} ", start_thread_on(wire, host));
  setenv("TEST_HOSTS", ids.c_str(), 1);
  setenv("NCCL_SOCKET_IFNAME", wire_interface, 1);

  pid_t command = 0;
  if (const int error = posix_spawnp(&command, arguments[4], {}, {}, &arguments[4], environ)) {
    throw Error(Status::system_error, "cannot run {}: {}", arguments[4], errno_text(error));
  }
  int status = 0;
  waitpid(command, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

}  // namespace
}  // namespace weft

int main(int count, char** arguments) try {
  if (count >= 5) return weft::run(arguments);
  std::fputs("usage: on-wire HOSTS RATE ROUND_TRIP COMMAND...\n", stderr);
  return 2;
} catch (const std::exception& error) {
  std::fprintf(stderr, "on-wire: %s\n", error.what());
  return 1;
}
