#include "meter_process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <sstream>

#include "base/status.h"

namespace weft::bench {
namespace {

std::vector<std::string> serve_command(const Setup& setup, const MeterOptions& options) {
  std::vector<std::string> words = {program_invocation_name, "serve"};
  const auto add = [&](const char* option, const auto& value, const char* unit = "") {
    words.insert(words.end(), {option, format("{}{}", value, unit)});
  };
  add("--ranks", options.ranks);
  add("--cpus-per-rank", options.cpus_per_rank);
  add("--largest", options.largest_bytes);
  add("--streams", setup.streams);
  add("--plugin", setup.plugin);
  add("--nccl", options.nccl);
  add("--log-prefix", options.log_prefix);
  if (const std::optional<WireShape>& wire = options.wire) {
    add(rate_option.name, wire->megabits, "Mbit/s");
    add(round_trip_option.name, wire->round_trip.count(), "us");
    if (wire->flow_megabits > 0) add(flow_rate_option.name, wire->flow_megabits, "Mbit/s");
    add(congestion_option.name, wire->congestion_control);
  }
  return words;
}

}  // namespace

MeterProcess::MeterProcess(const Setup& setup, MeterOptions options)
    : setup_(setup), options_(std::move(options)) {
  int ends[2];
  checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), "make a socket pair");
  channel_.emplace(ends[0], "keep a socket");
  const Descriptor far_end(ends[1], "keep a socket");
  pid_ = static_cast<pid_t>(checked(fork(), "start a process"));
  if (pid_ == 0) become_meter(far_end.get());
}

// A new program, so that LD_LIBRARY_PATH and LD_PRELOAD can differ between contenders.
void MeterProcess::become_meter(int channel) const {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  dup2(channel, meter_descriptor);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  for (const std::string& setting : setup_.environment) putenv(const_cast<char*>(setting.c_str()));
  std::vector<std::string> words = serve_command(setup_, options_);
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  execv("/proc/self/exe", arguments.data());
  give_up(format("cannot run this program again: {}", errno_text(errno)));
}

void MeterProcess::await_start(double deadline) { description_ = await_reply("ready ", deadline); }

Sample MeterProcess::measure(Point point, double duration, double deadline) {
  const std::string request = format("{} {} {}\n", op_name(point.op), point.bytes, duration);
  // If this fails the process has ended, and waiting for the reply finds out why.
  send(channel_->get(), request.data(), request.size(), MSG_NOSIGNAL);
  std::istringstream reply(await_reply("timed ", deadline));
  Sample sample;
  reply >> sample.seconds >> sample.cores >> idle_cores_;
  return sample;
}

std::string MeterProcess::await_reply(std::string_view keyword, double deadline) {
  std::string line;
  for (;;) {
    pollfd readable{.fd = channel_->get(), .events = POLLIN};
    const double left = std::max(0.0, deadline - wall_seconds());
    if (poll(&readable, 1, static_cast<int>(left * 1000)) <= 0) fail("timed out");
    char next = 0;
    if (read(channel_->get(), &next, 1) != 1) {
      const int status = stop();
      fail(WIFSIGNALED(status) ? strsignal(WTERMSIG(status))
                               : format("exited with status {}", WEXITSTATUS(status)));
    }
    if (next == '\n') break;
    line += next;
  }
  if (!line.starts_with(keyword)) fail(line.substr(line.find(' ') + 1));
  return line.substr(keyword.size());
}

void MeterProcess::fail(std::string_view cause) {
  stop();
  std::string warnings;
  for (unsigned rank = 0; rank < options_.ranks; ++rank) {
    const auto lines = find_lines(rank_log(options_.log_prefix, rank), "NCCL WARN");
    if (!lines.empty()) warnings += format("; rank {}: {}", rank, printable(lines.front()));
  }
  throw Error(Status::remote_error, "{}{} (logs: {}.*)", cause, warnings, options_.log_prefix);
}

int MeterProcess::stop() {
  int status = 0;
  if (running()) {
    kill(pid_, SIGKILL);
    waitpid(std::exchange(pid_, 0), &status, 0);
  }
  return status;
}

}  // namespace weft::bench
