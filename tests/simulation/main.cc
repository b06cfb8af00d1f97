// usage: simulate FIRST-SEED COUNT [SECONDS]
// Runs that many schedules, or as many as fit in so much processor time, and prints the outcome as
// TAP. A single schedule also shows the product's log.
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <limits>

#include "base/log.h"
#include "simulation/schedule.h"

namespace {

using namespace weft;

void print_line(weft::abi::LogLevel /*level*/, unsigned long /*subsystems*/, const char* /*file*/,
                int /*line*/, const char* pattern, ...) {
  std::printf("# %8.3f  ", in_seconds(sim::World::now() - 1h));
  va_list arguments;
  va_start(arguments, pattern);
  std::vprintf(pattern, arguments);
  va_end(arguments);
  std::puts("");
}

}  // namespace

int main(int count, char** words) try {
  if (count < 3) return std::fputs("usage: simulate FIRST-SEED COUNT [SECONDS]\n", stderr), 2;
  const uint64_t first = std::strtoull(words[1], nullptr, 10);
  const uint64_t wanted = std::strtoull(words[2], nullptr, 10);
  const std::clock_t deadline = count > 3 ? std::strtol(words[3], nullptr, 10) * CLOCKS_PER_SEC
                                          : std::numeric_limits<std::clock_t>::max();
  if (wanted == 1) log::set_logger(print_line);

  sim::Schedule::Tally tally;
  uint64_t seed = first;
  for (; seed - first < wanted && std::clock() < deadline; ++seed) {
    sim::Schedule schedule(seed);
    try {
      schedule.run(tally);
    } catch (const sim::Violation& violation) {
      std::printf("not ok 1 - seed %lu: %s\n1..1\n", seed, violation.what.c_str());
      std::fflush(stdout);
      std::_Exit(1);  // the product was left in the middle of a call
    }
  }
  std::printf("# %lu faults; %lu connections complete, %lu cut short; %lu groups; digest %016lx\n",
              tally.faults, tally.complete_flows, tally.failed_flows, tally.groups, tally.digest);
  std::printf("ok 1 - %lu schedules from seed %lu keep every promise\n1..1\n", seed - first, first);
  return 0;
} catch (...) {
  std::puts("not ok 1 - a schedule could not be set up\n1..1");
  return 1;
}
