// `weft run`: becomes the user's program, with Weft chosen.
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <memory>

#include "base/status.h"
#include "host/nccl_conf.h"
#include "tools/command.h"
#include "tools/output.h"
#include "tools/run_settings.h"

namespace weft {
namespace {

// As a shell gives them.
constexpr int exit_cannot_run = 126;
constexpr int exit_not_found = 127;

// No process is left in between, so signals and the exit status need no passing on.
int run(char** program) {
  if (*program == nullptr) {
    throw Error(Status::invalid_argument, "name a program, as in: weft run -- python train.py");
  }
  const std::vector<Assignment> settings = run_settings();
  // NCCL reads its configuration files itself, and the program may start it on another host.
  for (const auto& [name, file] : adopt_nccl_conf().file_of) unsetenv(name.c_str());
  for (const auto& [name, value] : settings) setenv(name.c_str(), value.c_str(), 1);
  execvp(*program, program);
  const int error = errno;
  complain(format("cannot run {}: {}", printable(*program), errno_text(error)));
  return error == ENOENT ? exit_not_found : exit_cannot_run;
}

}  // namespace

Command run_command() {
  const auto program = std::make_shared<char**>();
  return {.name = "run",
          .summary = "Start a program with Weft as NCCL's network",
          .examples =
              "weft run -- torchrun --nproc-per-node 8 train.py\nsrun weft run -- python train.py",
          .run = [program] { return run(*program); },
          .set_program = [program](char** words) { *program = words; }};
}

}  // namespace weft
