// A subcommand of `weft`, as data. To add one, declare its maker here and list it in main.cc.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

namespace weft {

struct Option {
  std::string name;   // such as "--json"; without dashes for the arguments that follow the options
  std::string value;  // what the help calls its value; empty for a flag
  std::string help;
  // Throws an Error that says what it takes.
  std::function<void(const std::string&)> set;
  bool repeats = false;
};

// Each stores into `target`, whose present value the help gives as the default.
Option flag(std::string name, std::string help, bool& target);
Option text_option(std::string name, std::string value, std::string help, std::string& target);
// These two take paths, exactly as they are written. The second may be repeated.
Option path_option(std::string name, std::string value, std::string help, std::string& target);
Option list_option(std::string name, std::string value, std::string help,
                   std::vector<std::string>& target);
Option count_option(const std::string& name, const std::string& help, size_t least, size_t most,
                    size_t& target);
Option speed_option(const std::string& name, const std::string& help, size_t& megabits);
Option time_option(const std::string& name, const std::string& help,
                   std::chrono::microseconds& target);
// These take lists such as 8,64K, and may be repeated.
Option counts_option(const std::string& name, const std::string& help, size_t least, size_t most,
                     std::vector<size_t>& target);
Option sizes_option(const std::string& name, const std::string& help, size_t least, size_t most,
                    std::vector<size_t>& target);

inline constexpr int exit_failure = 1;
inline constexpr int exit_usage = 2;

struct Command {
  std::string name;
  std::string summary;
  std::string examples;  // a line each
  std::vector<Option> options;
  // Returns the exit status. An exception is printed and gives `exit_failure`, or `exit_usage` for
  // an Error whose status is invalid_argument.
  std::function<int()> run;
  // For a command that starts a program. It gets the end of argv, from the program's name on.
  std::function<void(char**)> set_program;
};

Command bench_command();
Command check_command();
Command config_command();
Command env_command();
Command probe_command();
Command run_command();
Command stats_command();
Command topo_command();
Command trace_command();
Command why_command();

}  // namespace weft
