#include "child.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace weft::bench {

Child::Child(std::vector<std::string> words, std::vector<std::string> environment, int descriptor,
             const std::string& log) {
  int ends[2];
  checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), "make a socket pair");
  channel_ = Descriptor(ends[0], "keep a socket");
  const Descriptor far_end(ends[1], "keep a socket");
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  pid_ = static_cast<pid_t>(checked(fork(), "start a process"));
  if (pid_ > 0) return;

  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (!log.empty()) {
    dup2(open(log.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666), STDERR_FILENO);
  }
  dup2(STDERR_FILENO, STDOUT_FILENO);
  dup2(far_end.get(), descriptor);
  for (std::string& setting : environment) putenv(setting.data());
  execvp(arguments[0], arguments.data());
  perror(arguments[0]);
  constexpr int cannot_run = 127;
  std::_Exit(cannot_run);
}

void Child::write_line(const std::string& line) const {
  const std::string text = line + '\n';
  send(channel_.get(), text.data(), text.size(), MSG_NOSIGNAL);
}

std::optional<std::string> Child::read_line(double deadline) {
  while (unread_.find('\n') == unread_.npos) {
    pollfd readable{.fd = channel_.get(), .events = POLLIN};
    const double left = std::max(0.0, deadline - wall_seconds());
    if (poll(&readable, 1, static_cast<int>(left * 1000)) <= 0) return std::nullopt;
    std::array<char, 4096> block;
    const long size = read(channel_.get(), block.data(), block.size());
    ended_ = size <= 0;
    if (ended_) return std::nullopt;
    unread_.append(block.data(), size);
  }
  std::string line = unread_.substr(0, unread_.find('\n'));
  unread_.erase(0, line.size() + 1);
  return line;
}

std::string Child::stop() {
  int status = 0;
  if (pid_ > 0) {
    kill(pid_, SIGKILL);
    waitpid(std::exchange(pid_, 0), &status, 0);
  }
  return WIFSIGNALED(status) ? strsignal(WTERMSIG(status))
                             : format("exited with status {}", WEXITSTATUS(status));
}

}  // namespace weft::bench
