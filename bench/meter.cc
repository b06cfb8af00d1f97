#include "meter.h"

#include <cstdio>
#include <cstdlib>
#include <sstream>

#include "base/status.h"
#include "hosts.h"
#include "system.h"

namespace weft::bench {
namespace {

Turn parse_turn(const std::string& request) {
  std::istringstream words(request);
  std::string op;
  Turn turn;
  words >> op >> turn.point.bytes >> turn.duration >> turn.expected;
  turn.point.op = parse_op(op);
  return turn;
}

[[noreturn]] void answer_requests(Meter& meter, std::optional<Hosts>& hosts) {
  std::string reply = format("ready {}{}", meter.describe(),
                             hosts && !hosts->is_private() ? ", no network namespace" : "");
  double idle_cpu = 0;
  double idle_wall = 0;
  for (;;) {
    idle_cpu -= cpu_seconds();
    idle_wall -= wall_seconds();
    const Turn turn = parse_turn(answer(reply));
    idle_cpu += cpu_seconds();
    idle_wall += wall_seconds();
    if (hosts) hosts->set_turn(true);
    const Sample sample = meter.measure(turn);
    if (hosts) hosts->set_turn(false);
    reply = format("timed {} {} {}", sample.seconds, sample.cores, idle_cpu / idle_wall);
  }
}

}  // namespace

void serve(const MeterOptions& options) {
  std::optional<Hosts> hosts;
  std::unique_ptr<Meter> meter;
  try {
    if (options.seat) {
      meter = make_rank_meter(options);
    } else {
      hosts.emplace(options);
      meter = (options.streams > 0 ? make_socket_meter : make_thread_meter)(options, *hosts);
    }
    answer_requests(*meter, hosts);
  } catch (const std::exception& error) {
    give_up(error.what());
  }
}

std::string answer(const std::string& reply) {
  dprintf(meter_descriptor, "%s\n", reply.c_str());
  std::string request;
  for (char next = 0; read(meter_descriptor, &next, 1) == 1; request += next) {
    if (next == '\n') return request;
  }
  std::_Exit(EXIT_SUCCESS);
}

void give_up(std::string_view cause) {
  dprintf(meter_descriptor, "failed %s\n", printable(cause).c_str());
  std::_Exit(EXIT_FAILURE);
}

}  // namespace weft::bench
