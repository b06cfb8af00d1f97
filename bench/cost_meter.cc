// usage: cost-meter PLUGIN stream|burst|pingpong SIZE
// Counts what a message costs a plugin on the software EFA device, for bench/costs. Two processes
// move in lockstep with the device's clock, so the figures do not depend on the machine's load.
#include <poll.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

#include <csignal>
#include <valarray>

#include "base/settings_values.h"
#include "softefa/softefa.h"
#include "support/memory.h"

namespace weft::test {
namespace {

constexpr long window = 8;          // requests that NCCL keeps open
constexpr size_t room = 512 * KiB;  // of a receive, unless the message is larger
constexpr long warm_up = 64, counted = 128;
constexpr long ticks_per_trip = 8;
constexpr softefa::Micros tick{1000};

enum class Pattern { stream, burst, pingpong };

// The last three are times, in ticks: from the first isend until either end is done, and in all.
enum Figure {
  requests,
  doorbells,
  completions,
  sends,
  receives,
  sending,
  receiving,
  ticks,
  figures
};

// What the two processes share.
struct Board {
  Board() {
    pthread_barrierattr_t kind;
    pthread_barrierattr_init(&kind);
    pthread_barrierattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&barrier, &kind, 2);
  }
  void meet() { pthread_barrier_wait(&barrier); }

  pthread_barrier_t barrier;
  NetHandle handles[2];
  long offered_at[2][2 * (warm_up + counted)];
  long received[2] = {};
  long costs[2][figures];
};

std::atomic<bool> in_lockstep = false;

// The requests of one direction, which use the slots of a buffer in turn.
struct Queue {
  Queue(const Comm& connection, size_t slot_size)
      : comm(connection), slot(slot_size), buffer(comm, window * slot) {}

  bool has_room() const { return posted < finished + window; }
  NetBuffer next(size_t size) const {
    return buffer.buffer(buffer.bytes().subspan(posted % window * slot, size));
  }

  const Comm& comm;
  size_t slot;
  Buffer buffer;
  void* open[window] = {};
  long posted = 0;
  long finished = 0;
};

// End 0 sends, and in a ping-pong end 1 answers.
class End {
 public:
  End(Board& board, int end, Pattern pattern, size_t size, const Comm& out, const Comm& in)
      : board_(board),
        end_(end),
        pattern_(pattern),
        size_(size),
        out_(out, std::max(room, size)),
        in_(in, std::max(room, size)) {}

  // Runs until so many more messages have arrived, and puts this end's costs on the board.
  void run(long messages, bool profile) {
    profile_ = profile;
    const std::valarray before = totals();
    const auto arrived = [&] { return board_.received[0] + board_.received[1]; };
    for (const long goal = arrived() + messages; arrived() < goal;) {
      if (now_ > 1000 * (warm_up + counted)) throw Failure("the messages do not arrive");
      advance();
    }
    const std::valarray<long> spent = totals() - before;
    std::copy(std::begin(spent), std::end(spent), board_.costs[end_]);
    board_.meet();
  }

 private:
  // In a stream one buffer comes free in each tick, and otherwise all do at once.
  void advance() {
    const long pace = pattern_ == Pattern::stream ? 1 : window;
    const long step = pattern_ == Pattern::stream ? 1 : ticks_per_trip;
    now_ += step;
    for (const int mover : {0, 1}) {
      if (mover == end_) device_.step(step * tick);
      board_.meet();
    }
    const long send_limit = end_ == 0 ? out_.posted + pace : 0;
    const long receive_limit = end_ == 1 || pattern_ == Pattern::pingpong ? in_.posted + pace : 0;
    for (int idle = 0; idle < 4;) idle = pass(send_limit, receive_limit) ? 0 : idle + 1;
    board_.received[end_] = in_.finished;
    board_.meet();
  }

  // One pass of a loop like that of NCCL's proxy. False if it was idle.
  bool pass(long send_limit, long receive_limit) {
    busy_ = false;
    if (pattern_ == Pattern::pingpong) send_limit = in_.finished + (end_ == 0 ? 1 : 0);
    if (in_.posted < receive_limit && in_.has_room() && post(in_, in_.slot)) return true;
    if (out_.posted < send_limit && out_.has_room()) {
      if (offered_ == out_.posted) board_.offered_at[end_][offered_++] = now_;
      if (post(out_, size_)) return true;
    }
    if (test(out_)) sending_ += now_ - board_.offered_at[end_][out_.finished++];
    if (test(in_)) receiving_ += now_ - board_.offered_at[1 - end_][in_.finished++];
    return busy_;
  }

  bool post(Queue& queue, size_t size) {
    const NetTable& table = queue.comm.table();
    const NetBuffer buffer = queue.next(size);
    void* request = nullptr;
    call(request, nullptr, [&] {
      return queue.comm.sends() ? table.isend(queue.comm.get(), buffer, request)
                                : table.irecv(queue.comm.get(), {&buffer, 1}, request);
    });
    if (request != nullptr) queue.open[queue.posted++ % window] = request;
    return request != nullptr;
  }

  bool test(const Queue& queue) {
    if (queue.finished == queue.posted) return false;
    int done = 0;
    int size = -1;
    call(done, "idle",
         [&] { return queue.comm.table().test(queue.open[queue.finished % window], done, &size); });
    if (done != 0 && static_cast<size_t>(size) != size_) throw Failure("test gave a wrong size");
    return done != 0;
  }

  // callgrind dumps each call apart. One is idle if it yields nothing and leaves the NIC alone.
  // A few of those are dumped under `idle_label`.
  void call(const auto& yield, const char* idle_label, const auto& body) {
    const auto activity = [&] { return device_.counts().doorbells + device_.counts().completions; };
    const long before = activity();
    CALLGRIND_ZERO_STATS;
    CALLGRIND_TOGGLE_COLLECT;
    const Status status = body();
    CALLGRIND_TOGGLE_COLLECT;
    require(status, "a call of the plugin");
    const bool useful = yield || activity() != before;
    busy_ = busy_ || useful;
    if (!profile_) return;
    const char* label = useful ? "useful" : ++idle_calls_ % 11 == 0 ? idle_label : nullptr;
    if (label != nullptr) CALLGRIND_DUMP_STATS_AT(label);
  }

  std::valarray<long> totals() const {
    const softefa::Counts counts = device_.counts();
    return {counts.requests(), counts.doorbells, counts.completions, out_.finished,
            in_.finished,      sending_,         receiving_,         now_};
  }

  softefa::Control& device_ = softefa::control();
  Board& board_;
  const int end_;
  const Pattern pattern_;
  const size_t size_;
  Queue out_, in_;
  long now_ = 0, offered_ = 0, sending_ = 0, receiving_ = 0, idle_calls_ = 0;
  bool busy_ = false, profile_ = false;
};

void print_costs(const Board& board, Pattern pattern) {
  const auto both = [&](Figure figure) {
    return static_cast<double>(board.costs[0][figure] + board.costs[1][figure]);
  };
  const auto each = [&](Figure figure) { return both(figure) / both(receives); };
  const double in_flight = pattern == Pattern::pingpong ? 1 : window;
  std::printf("%.0f %.2f %.2f %.2f %.2f %.2f %.2f\n", both(receives), each(requests),
              each(doorbells), each(completions), both(sending) / both(sends) / ticks_per_trip,
              each(receiving) / ticks_per_trip, each(ticks) / 2 * in_flight / ticks_per_trip);
  std::fflush(stdout);
}

// It never closes anything, since the plugin's threads stay parked.
[[noreturn]] void measure(Board& board, int end, const char* file, Pattern pattern, size_t size) {
  const LogCapture echo(
      from_environment("TEST_VERBOSE", 0) != 0 ? abi::LogLevel::info : abi::LogLevel::warn,
      abi::LogLevel::none);
  const Plugin plugin(NetTable::newest, file);
  plugin.devices();
  plugin.properties();
  const Listener listener(plugin);
  board.handles[end] = listener.handle();
  board.meet();
  Comm out;
  Comm in;
  await("the connections", [&] {
    if (!out) out = try_connect(plugin, board.handles[1 - end]);
    if (!in) in = listener.try_accept();
    return out && in;
  });
  End runner(board, end, pattern, size, out, in);
  board.meet();
  softefa::control().set_wire({.latency = ticks_per_trip * tick});
  in_lockstep = true;
  CALLGRIND_START_INSTRUMENTATION;
  runner.run(warm_up, false);
  runner.run(counted, true);
  if (end == 0) print_costs(board, pattern);
  wait(nullptr);
  _exit(0);
}

std::optional<Pattern> pattern_named(std::string_view name) {
  if (name == "stream") return Pattern::stream;
  if (name == "burst") return Pattern::burst;
  return name == "pingpong" ? std::optional(Pattern::pingpong) : std::nullopt;
}

}  // namespace
}  // namespace weft::test

// Lockstep is slow motion, in which timers would fire far too often for each message. So a
// plugin's background threads are parked where they sleep.
extern "C" [[gnu::visibility("default")]] int ppoll(pollfd* files, nfds_t count,
                                                    const timespec* time, const sigset_t* signals) {
  static const auto real = reinterpret_cast<decltype(&ppoll)>(dlsym(RTLD_NEXT, "ppoll"));
  const int result = real(files, count, time, signals);
  while (weft::test::in_lockstep && gettid() != getpid()) pause();
  return result;
}

int main(int argc, char** argv) try {
  using namespace weft::test;
  const auto pattern = argc == 4 ? pattern_named(argv[2]) : std::nullopt;
  const auto size = argc == 4 ? weft::parse_size(argv[3]) : std::nullopt;
  if (!pattern || !size) throw Failure("usage: cost-meter PLUGIN stream|burst|pingpong SIZE");
  void* shared =
      mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) throw Failure("no shared memory");
  Board& board = *new (shared) Board;

  // Whichever process fails takes the other with it, which would wait at the barrier for ever.
  struct sigaction on_exit {};
  on_exit.sa_flags = SA_SIGINFO | SA_NOCLDSTOP | SA_RESTART;
  on_exit.sa_sigaction = [](int, siginfo_t* child, void*) {
    if (child->si_status != 0) _exit(1);
  };
  sigaction(SIGCHLD, &on_exit, nullptr);
  const pid_t child = fork();
  if (child < 0) throw Failure("cannot fork");
  if (child == 0) prctl(PR_SET_PDEATHSIG, SIGKILL);
  measure(board, child == 0 ? 1 : 0, argv[1], *pattern, *size);
} catch (const std::exception& error) {
  std::fprintf(stderr, "cost-meter: %s\n", error.what());
  _exit(1);
}
