// usage: fake-job UID <REPORT   poses as that user's process, and gives the report to every caller
//        fake-job --self <REPORT   gives the report as the plugin would
//        fake-job --call NAME   prints what the process that listens under that name reports
//        fake-job --fill NAME   fills the backlog of a stopped fake-job
//        fake-job --host NAME COMMAND...   runs it under a name that hostname(1) might refuse
#include <poll.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstddef>
#include <cstdio>
#include <iostream>
#include <iterator>
#include <string>

#include "report/stats_server.h"
#include "report/text_form.h"

namespace {

constexpr int backlog = 8;

std::string read_input() { return {std::istreambuf_iterator<char>(std::cin), {}}; }

// `attach` is bind or connect.
int abstract_socket(const std::string& name, int (*attach)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t length = name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  const int made = socket(AF_UNIX, SOCK_STREAM, 0);
  if (attach(made, reinterpret_cast<sockaddr*>(&address),
             offsetof(sockaddr_un, sun_path) + 1 + length) != 0) {
    std::perror("fake-job");
    _exit(1);
  }
  return made;
}

int call(const std::string& name) {
  char report[1 << 16];
  const ssize_t size = recv(abstract_socket(name, connect), report, sizeof report, MSG_WAITALL);
  std::fwrite(report, 1, size > 0 ? size : 0, stdout);
  return 0;
}

// Linux takes one caller more than the backlog.
int fill(const std::string& name) {
  for (int i = 0; i <= backlog; ++i) close(abstract_socket(name, connect));
  return 0;
}

int serve(const std::string& uid) {
  const std::string report = weft::sized(read_input());
  const int listener =
      abstract_socket("weft/" + uid + "/0/" + std::to_string(getpid()) + "/0", bind);
  listen(listener, backlog);
  for (int caller; (caller = accept(listener, nullptr, nullptr)) >= 0; close(caller)) {
    send(caller, report.data(), report.size(), MSG_NOSIGNAL);
  }
  return 1;
}

int serve_as_plugin() {
  const weft::Report report = weft::parse_report(read_input());
  weft::StatsServer server(weft::read_settings(), [&] { return report.devices; });
  pollfd source{server.descriptor(), POLLIN, 0};
  while (poll(&source, 1, 5) >= 0) server.serve(source.revents != 0);
  return 1;
}

int run_on_host(const std::string& name, char** command) {
  if (unshare(CLONE_NEWUTS) == 0 && sethostname(name.data(), name.size()) == 0) {
    execvp(command[0], command);
  }
  std::perror("fake-job");
  return 1;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc > 3) return run_on_host(argv[2], argv + 3);
  alarm(120);
  if (argc == 2 && argv[1] == std::string("--self")) return serve_as_plugin();
  if (argc == 3 && argv[1] == std::string("--fill")) return fill(argv[2]);
  return argc == 2 ? serve(argv[1]) : argc == 3 ? call(argv[2]) : 2;
}
