// The `weft` command.
#include <algorithm>

#include "base/status.h"
#include "host/nccl_conf.h"
#include "tools/output.h"
#include "tools/parser.h"

namespace weft {
namespace {

std::vector<Command> all_commands() {
  return {
      run_command(),   env_command(),   probe_command(), topo_command(),  check_command(),
      bench_command(), stats_command(), why_command(),   trace_command(), config_command(),
  };
}

int run_program(int argc, char** argv) {
  adopt_nccl_conf();
  const Program program{"weft", "Weft is a network plugin for NCCL and RCCL on libfabric.",
                        all_commands()};
  return run_command_line(program, argc, argv, [](const Command& command) {
    // `weft config` lists these among its other problems.
    if (command.name != "config") std::ranges::for_each(adopt_nccl_conf().refusals, complain);
    return command.run();
  });
}

}  // namespace
}  // namespace weft

int main(int argc, char** argv) {
  try {
    return weft::run_program(argc, argv);
  } catch (const std::exception& error) {
    weft::complain(error.what());
    const auto* ours = dynamic_cast<const weft::Error*>(&error);
    const bool usage = ours != nullptr && ours->status() == weft::Status::invalid_argument;
    return usage ? weft::exit_usage : weft::exit_failure;
  }
}
