// `weft env`: what `weft run` would set, for a shell to read.
#include "tools/command.h"
#include "tools/output.h"
#include "tools/run_settings.h"

namespace weft {
namespace {

std::string shell_quoted(std::string_view text) {
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? "'\\''" : std::string(1, c);
  return word + "'";
}

int env() {
  for (const auto& [name, value] : run_settings()) print("export {}={}", name, shell_quoted(value));
  return 0;
}

}  // namespace

Command env_command() {
  return {.name = "env",
          .summary = "Print the variables that make Weft NCCL's network, for a shell",
          .examples = "eval \"$(weft env)\"",
          .run = env};
}

}  // namespace weft
