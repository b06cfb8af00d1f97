#include "support/child.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "softefa/softefa.h"

namespace weft::test {
namespace {

bool readable(int socket, Seconds limit) {
  pollfd wanted{socket, POLLIN};
  return poll(&wanted, 1, static_cast<int>(limit.count() * 1000)) == 1;
}

[[noreturn]] void live(const Child::Body& body, Channel& parent) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    body(parent);
  } catch (const std::exception& error) {
    ADD_FAILURE() << "in a child: " << error.what();
  }
  std::exit(testing::Test::HasFailure() ? 1 : 0);
}

}  // namespace

SocketChannel::~SocketChannel() { close(socket_); }

bool SocketChannel::ready() { return readable(socket_, Seconds(0)); }

void SocketChannel::write(const void* data, size_t size) {
  if (send(socket_, data, size, MSG_NOSIGNAL) < 0) throw Failure("the other process has gone");
}

void SocketChannel::read(void* data, size_t size) {
  if (!readable(socket_, 3 * patience())) throw Failure("the other process says nothing");
  const ssize_t got = recv(socket_, data, size, MSG_TRUNC);
  if (got <= 0) throw Failure("the other process has gone");
  if (static_cast<size_t>(got) != size) throw Failure("the two processes are out of step");
}

Child::Child(const Body& body) {
  int ends[2];
  std::fflush(nullptr);
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0 || (pid_ = fork()) < 0) {
    throw Failure("cannot start a child: " + errno_text(errno));
  }
  socket_ = ends[pid_ == 0 ? 0 : 1];
  close(ends[pid_ == 0 ? 1 : 0]);
  if (pid_ == 0) live(body, *this);
}

Child::~Child() {
  try {
    if (std::uncaught_exceptions() == 0 && !testing::Test::HasFailure()) join();
  } catch (const Failure& failure) {
    ADD_FAILURE() << failure.what();
  }
  kill();
}

void Child::join() {
  if (!running_) return;
  int status = 0;
  await("a child to exit", [&] { return waitpid(pid_, &status, WNOHANG) == pid_; });
  running_ = false;
  if (WIFSIGNALED(status)) throw Failure(format("a child died of signal {}", WTERMSIG(status)));
  if (status != 0) throw Failure(format("a child exited with status {}", WEXITSTATUS(status)));
}

void Child::kill() {
  if (!std::exchange(running_, false)) return;
  ::kill(pid_, SIGKILL);
  int status = 0;
  waitpid(pid_, &status, 0);
  EXPECT_TRUE(status == SIGKILL || status == 0) << "a child had ended with wait status " << status;
}

void Child::freeze() {
  const auto stop = [&] {
    ::kill(pid_, SIGSTOP);
    siginfo_t change;
    waitid(P_PID, pid_, &change, WSTOPPED | WEXITED | WNOWAIT);
  };
  softefa::loaded() ? softefa::control().between_transfers(stop) : stop();
}

void Child::thaw() { ::kill(pid_, SIGCONT); }

void await_death() {
  if (testing::Test::HasFailure()) std::exit(1);
  for (;;) pause();
}

testing::AssertionResult warned_once(const LogCapture& log, const std::vector<std::string>& words) {
  const std::vector<std::string> warnings = log.warnings();
  if (warnings.size() != 1) {
    return testing::AssertionFailure() << "the warnings are " << testing::PrintToString(warnings);
  }
  for (const std::string& word : words) {
    if (warnings[0].find(word) == std::string::npos) {
      return testing::AssertionFailure() << "'" << word << "' is not in: " << warnings[0];
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace weft::test

int main(int argc, char** argv) {
  weft::test::prepare_environment();
  unsetenv("LD_PRELOAD");  // the commands that tests run have no use for it
  using enum weft::abi::LogLevel;
  const weft::LogCapture echo(weft::test::from_environment("TEST_VERBOSE", 0) ? info : warn, none);
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
