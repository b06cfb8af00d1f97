#include "meter.h"

#include <cstdio>
#include <cstdlib>

#include "base/status.h"
#include "hosts.h"
#include "system.h"

namespace weft::bench {
namespace {

void reply(const std::string& line) { dprintf(meter_descriptor, "%s\n", line.c_str()); }

void answer_requests(Meter& meter, Hosts& hosts) {
  FILE* requests = fdopen(meter_descriptor, "r");
  if (requests == nullptr) throw Error(Status::invalid_usage, "nobody asks for measurements");
  double idle_cpu = 0;
  double idle_wall = 0;
  for (;;) {
    idle_cpu -= cpu_seconds();
    idle_wall -= wall_seconds();
    char op[32];
    size_t bytes = 0;
    double duration = 0;
    if (fscanf(requests, "%31s %zu %lf", op, &bytes, &duration) != 3) return;
    idle_cpu += cpu_seconds();
    idle_wall += wall_seconds();
    hosts.set_turn(true);
    const Sample sample = meter.measure({parse_op(op), bytes}, duration);
    hosts.set_turn(false);
    reply(format("timed {} {} {}", sample.seconds, sample.cores, idle_cpu / idle_wall));
  }
}

}  // namespace

std::string rank_log(const std::string& log_prefix, unsigned rank) {
  return format("{}.rank{}.log", log_prefix, rank);
}

void serve(const MeterOptions& options) {
  std::optional<Hosts> hosts;
  std::unique_ptr<Meter> meter;
  try {
    hosts.emplace(options);
    meter = (options.streams > 0 ? make_socket_meter : make_nccl_meter)(options, *hosts);
    reply(format("ready {}{}", meter->describe(),
                 hosts->is_private() ? "" : ", no network namespace"));
    answer_requests(*meter, *hosts);
  } catch (const std::exception& error) {
    give_up(error.what());
  }
  std::_Exit(EXIT_SUCCESS);
}

void give_up(std::string_view cause) {
  reply(format("failed {}", printable(cause)));
  std::_Exit(EXIT_FAILURE);
}

}  // namespace weft::bench
