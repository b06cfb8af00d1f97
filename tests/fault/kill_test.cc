// Peers that are killed in mid-stream, at seeded moments, sizes and wire delays. TEST_KILLS says
// how many, and TEST_SEED which comes first. One survivor sees them all, beside a third process.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <deque>

#include "fault/fault.h"
#include "fault/seeded.h"
#include "softefa/softefa.h"

namespace weft::test {
namespace {

using softefa::Micros;

// What both ends derive from the seed.
struct Kill : Seeded {
  using Seeded::Seeded;

  size_t size = one_of({8 * KiB, 200 * KiB, MiB, 2 * MiB, 2 * MiB, 4 * MiB});
  Plan plan = one_of({false, false, true}) ? Plan::random(seed, 16, size, 2) : Plan::of({size});
  // Whether the victim sends, and whether it receives.
  std::array<bool, 2> roles =
      one_of<std::array<bool, 2>>({{true, false}, {false, true}, {true, true}});
  Micros latency{one_of({10, 200, 2000, 10'000})};
  softefa::Wire wire{.latency = latency,
                     .reorder = latency * one_of({0, 1, 3}),
                     .timeout = Micros(one_of({20'000, 200'000})),
                     .silent = one_of({false, false, true})};
  // The moment: so long after so many messages have finished.
  size_t messages = one_of({0, 1, 2, 4, 7});
  Micros delay{random() % (4 * latency.count() + 1000)};
};

// One end of the doomed traffic.
class Stream {
 public:
  Stream(const Duplex& duplex, const Kill& kill, bool victim) {
    const Plan plan = kill.plan.repeated(Flow::endless);
    if (kill.roles[victim ? 0 : 1]) flows_.emplace_back(duplex.out, plan, 4 * kill.size);
    if (kill.roles[victim ? 1 : 0]) flows_.emplace_back(duplex.in, plan, 4 * kill.size);
  }

  void step() {
    for (Flow& flow : flows_) flow.step();
  }
  size_t finished() const { return flows_.back().finished_groups(); }

  // As NCCL aborts: it deregisters under open requests, and puts the memory to another use.
  void abort() {
    for (Flow& flow : flows_) {
      flow.buffer().release();
      blank(flow.buffer().bytes());
    }
  }
  void verify_untouched() {
    for (Flow& flow : flows_) verify_blank(flow.buffer().bytes(), "deregistered memory");
  }

 private:
  std::deque<Flow> flows_;
};

void stream_until_killed(Channel& survivor, const Kill& kill) {
  survivor.tell(getpid());
  const Plugin plugin;
  const Duplex duplex(survivor, plugin);
  Stream stream(duplex, kill, true);
  repeat_for(4 * patience(), [&] { stream.step(); });
}

// The survivor cannot fork the victims itself, since it has started libfabric. Each takes over this
// process's channel.
void fork_victims(Channel& survivor) {
  keep_libfabric_loaded();
  while (const auto seed = survivor.hear<std::optional<long>>()) {
    Child victim([&](Channel&) { stream_until_killed(survivor, Kill(*seed)); });
    siginfo_t end;
    waitid(P_PID, victim.pid(), &end, WEXITED | WNOWAIT);
    survivor.tell(end.si_code == CLD_KILLED && end.si_status == SIGKILL);
    victim.kill();
  }
}

void stand_by(Channel& survivor) {
  const Plugin plugin;
  const Duplex duplex(survivor, plugin);
  Traffic traffic(duplex);
  traffic.run_until(
      "the last kill", [&] { return survivor.ready(); }, Seconds::max());
  traffic.follow(survivor);
}

void set_wire(const softefa::Wire& wire) {
  if (softefa::loaded()) softefa::control().set_wire(wire);
}

void survive(const Kill& kill, Channel& victims, const Plugin& plugin, Traffic& bystander) {
  victims.tell(std::optional(kill.seed));
  const auto victim = victims.hear<pid_t>();
  Duplex duplex(victims, plugin);
  set_wire(kill.wire);
  Stream stream(duplex, kill, false);
  bystander.run_until("the stream to begin",
                      [&] { return stream.step(), stream.finished() >= kill.messages; });
  repeat_for(kill.delay, [&] { stream.step(), bystander.step(); });

  ::kill(victim, SIGKILL);
  Status status = Status::success;
  bystander.run_until(
      "an error", [&] { return (status = status_of([&] { stream.step(); })) != Status::success; },
      allowance(Seconds(5)));
  EXPECT_EQ(status, Status::remote_error);
  stream.abort();
  duplex.out.close();
  duplex.in.close();

  set_wire({.timeout = kill.wire.timeout, .silent = kill.wire.silent});
  bystander.advance();
  stream.verify_untouched();
  EXPECT_TRUE(victims.hear<bool>()) << "the victim ended before it was killed";
}

TEST(Kills, LeaveNoHangCrashOrWrongByteAndSpareAThirdProcess) {
  Child victims(fork_victims);
  Child third(stand_by);
  const Plugin plugin;
  const Duplex lasting(third, plugin);
  Traffic bystander(lasting);
  const long first = from_environment("TEST_SEED", 1);
  const long count = from_environment("TEST_KILLS", 16);
  for (long seed = first; seed < first + count && !HasFailure(); ++seed) {
    std::fprintf(stderr, "to repeat: TEST_SEED=%ld TEST_KILLS=1\n", seed);
    alarm(static_cast<unsigned>(2 * patience().count()));  // for a call that never returns
    const LogCapture log;
    survive(Kill(seed), victims, plugin, bystander);
    EXPECT_FALSE(log.warnings().empty()) << "an error with no word";
  }
  victims.tell(std::optional<long>());
  bystander.stop(third);
  std::puts(format("# {} kills", count).c_str());
}

}  // namespace
}  // namespace weft::test
