// The command line of a program that has subcommands.
#pragma once

#include "tools/command.h"

namespace weft {

struct Program {
  std::string name;
  std::string summary;
  std::vector<Command> commands;  // the help leaves out those that have no summary
};

// Sets the options of the command that the line names, and calls `run` with that command, unless
// the line asks for help. Returns the exit status. A wrong line throws an invalid_argument Error.
int run_command_line(const Program& program, int argc, char** argv,
                     const std::function<int(const Command&)>& run);

}  // namespace weft
