// Many hosts in one thread, on a mesh that a seed makes slow, full or broken.
#include "collective/reducer.h"

#include <cmath>
#include <deque>

#include "base/pages.h"
#include "collective/driver.h"
#include "fault/seeded.h"

struct weft::collective::Mesh::Transfer {
  size_t peer;
  std::span<std::byte> bytes;
  bool done = false;
};

namespace weft::test {
namespace {

using collective::Reducer;
using collective::Schedule;
using Transfer = collective::Mesh::Transfer;

// A send is read only when its receive takes it, so a slot that is reused too early shows.
struct SeededNetwork : Seeded {
  struct Queues {
    std::deque<Transfer*> sends;
    std::deque<Transfer*> receives;
  };

  using Seeded::Seeded;

  std::deque<Transfer> transfers;
  std::map<std::pair<size_t, size_t>, Queues> queues;  // by sender and receiver
  std::optional<size_t> dead;
  std::map<size_t, Error> abandoned;  // by host
};

class SimulatedHost final : public collective::Mesh {
 public:
  SimulatedHost(SeededNetwork& network, size_t hosts, size_t host)
      : schedule(hosts, host), network_(network) {}

  Transfer* send(size_t host, std::span<std::byte> message) override {
    return post(host, message, network_.queues[{schedule.host, host}].sends);
  }
  Transfer* receive(size_t host, std::span<std::byte> room) override {
    return post(host, room, network_.queues[{host, schedule.host}].receives);
  }
  std::optional<size_t> test(Transfer& transfer) override {
    auto& [sends, receives] = network_.queues[{transfer.peer, schedule.host}];
    if (!sends.empty() && !receives.empty() && network_.random() % 3 != 0) {
      Transfer& from = *sends.front();
      Transfer& to = *receives.front();
      if (from.bytes.size() > to.bytes.size()) throw Failure("a message overruns its receive");
      std::memcpy(to.bytes.data(), from.bytes.data(), from.bytes.size());
      to.bytes = to.bytes.first(from.bytes.size());
      from.done = to.done = true;
      sends.pop_front();
      receives.pop_front();
    }
    if (transfer.done) return transfer.bytes.size();
    require_alive(transfer.peer);
    return std::nullopt;
  }
  void abandon(const Error& failure) override {
    network_.abandoned.emplace(schedule.host, failure);
  }
  std::string name(size_t host) const override { return format("<host {}>", host); }

  const Schedule schedule;
  const Pages memory{Reducer::memory_needed(schedule)};
  Reducer reducer{schedule, *this, memory.data()};

 private:
  Transfer* post(size_t host, std::span<std::byte> bytes, std::deque<Transfer*>& queue) {
    require_alive(host);
    if (!queue.empty() && network_.random() % 4 == 0) return nullptr;
    return queue.emplace_back(&network_.transfers.emplace_back(Transfer{host, bytes}));
  }
  void require_alive(size_t host) const {
    if (host == network_.dead) throw Error(Status::remote_error, "{} has died", name(host));
    if (network_.abandoned.contains(host)) throw Error(network_.abandoned.at(host));
  }

  SeededNetwork& network_;
};

struct Planned {
  Reduction reduction;
  size_t count;
};

// Each host goes through the plan at a pace of its own, in place, with several operations open.
class Simulation {
 public:
  Simulation(long seed, size_t hosts) : network(seed) {
    for (size_t host = 0; host < hosts; ++host) ranks.emplace_back(network, hosts, host);
  }

  void plan(const std::function<Planned(size_t host)>& operation) {
    for (Rank& rank : ranks) {
      const size_t host = rank.host.schedule.host;
      const auto [reduction, count] = rank.plan.emplace_back(operation(host));
      rank.data.push_back(random_values(reduction.type, count, 1000 * rank.data.size() + host));
    }
  }

  // Returns whether any host has work left.
  bool step() {
    bool busy = false;
    for (Rank& rank : ranks) {
      if (rank.host.schedule.host == network.dead || rank.finished()) continue;
      busy = true;
      try {
        if (network.random() % 4 != 0) rank.step(network.random());
      } catch (const Error& error) {
        rank.failure = error.what();
      }
    }
    return busy;
  }

  void finish() {
    for (int steps = 0; step(); ++steps) {
      if (steps == 100'000) throw Failure("the hosts hang");
    }
  }

  struct Rank {
    Rank(SeededNetwork& network, size_t hosts, size_t number) : host(network, hosts, number) {}

    bool finished() const { return !failure.empty() || (started == plan.size() && open.empty()); }
    void step(uint64_t dice) {
      if (started < plan.size() && open.size() < 4) {
        std::byte* const bytes = data[started].data();
        const auto [reduction, count] = plan[started++];
        open.push_back(&host.reducer.start(reduction, bytes, bytes, count));
      }
      const auto tested = open.begin() + static_cast<long>(dice % open.size());
      if (host.reducer.test(**tested)) open.erase(tested);
    }

    SimulatedHost host;
    std::vector<Planned> plan;
    std::vector<std::vector<std::byte>> data;
    size_t started = 0;
    std::vector<Reducer::Operation*> open;
    std::string failure;
  };

  SeededNetwork network;
  std::deque<Rank> ranks;
};

TEST(Schedule, GivesEachSourceItsTargetsAndStaysSmall) {
  for (size_t hosts = 1; hosts <= 130; ++hosts) {
    std::vector<Schedule> all;
    all.reserve(hosts);
    for (size_t host = 0; host < hosts; ++host) all.emplace_back(hosts, host);
    size_t sends = 0;
    size_t receives = 0;
    for (const Schedule& schedule : all) {
      ASSERT_EQ(schedule.rounds.size(), hosts <= 8 ? 1U : 2U);
      ASSERT_LE(schedule.neighbours().size(), std::max(7.0, 3 * std::sqrt(hosts)));
      for (size_t round = 0; round < schedule.rounds.size(); ++round) {
        sends += schedule.rounds[round].targets.size();
        receives += schedule.rounds[round].sources.size() - 1;
        for (const size_t target : schedule.rounds[round].targets) {
          ASSERT_EQ(std::ranges::count(all[target].rounds[round].sources, schedule.host), 1);
        }
      }
    }
    ASSERT_EQ(sends, receives) << hosts;
  }
}

TEST(Reducer, GivesAllHostsTheSameBitsAtAnyPace) {
  const std::vector<Reduction> reductions = all_reductions();
  long seed = from_environment("TEST_SEED", 1);
  for (const size_t hosts : {1, 2, 8, 11, 23, 64}) {
    Simulation simulation(++seed, hosts);
    SeededNetwork& dice = simulation.network;
    for (size_t i = 0; i < (hosts < 12 ? reductions.size() : 6); ++i) {
      const Planned planned{reductions[hosts < 12 ? i : dice.random() % reductions.size()],
                            dice.one_of<size_t>({0, 1, 33, 500})};
      simulation.plan([&](size_t) { return planned; });
    }
    // More pieces than slots on few hosts, and more than one on many.
    const Planned large{{abi::DataType::bfloat16, abi::Operator::sum},
                        hosts < 4 ? 600'001U : 33'000U};
    if (hosts < 12) simulation.plan([&](size_t) { return large; });
    simulation.finish();
    for (size_t i = 0; i < simulation.ranks[0].plan.size(); ++i) {
      const auto [reduction, count] = simulation.ranks[0].plan[i];
      const auto expected = expected_result(reduction, count, 1000 * i, hosts);
      for (const auto& rank : simulation.ranks) {
        ASSERT_EQ(rank.failure, "");
        ASSERT_TRUE(rank.data[i] == expected) << hosts << " hosts, " << reduction.text();
      }
    }
  }
}

TEST(Reducer, NamesADeadHostOnAllOthersAndReportsNoWrongResult) {
  for (long seed = 1; seed <= 12; ++seed) {
    const size_t hosts = std::array{2, 5, 19, 64}[seed % 4];
    Simulation simulation(seed, hosts);
    for (int i = 0; i < 30; ++i) simulation.plan([](size_t) { return Planned{sum_of_uint32, 9}; });
    for (auto steps = simulation.network.random() % 20; steps > 0; --steps) simulation.step();
    const size_t dead = simulation.network.dead.emplace(simulation.network.random() % hosts);
    simulation.finish();
    for (const auto& rank : simulation.ranks) {
      if (rank.host.schedule.host == dead) continue;
      ASSERT_EQ(rank.failure, format("<host {}> has died", dead)) << "seed " << seed;
    }
    const auto& survivor = simulation.ranks[(dead + 1) % hosts];
    for (size_t i = 0; i < survivor.started; ++i) {
      EXPECT_TRUE(survivor.data[i] == expected_result(sum_of_uint32, 9, 1000 * i, hosts) ||
                  survivor.data[i] ==
                      random_values(sum_of_uint32.type, 9, 1000 * i + (dead + 1) % hosts));
    }
  }
}

TEST(Reducer, TellsEveryHostBothSidesOfADisagreement) {
  const Planned usual{sum_of_uint32, 20'000};
  const std::pair<Planned, const char*> oddities[] = {
      {{sum_of_uint32, 0}, "sum of uint32 with 0 elements"},
      {{sum_of_uint32, 20'001}, "sum of uint32 with 20001 elements"},
      {{{abi::DataType::float32, abi::Operator::sum}, 20'000}, "sum of float32 with 20000"},
      {{{abi::DataType::uint32, abi::Operator::minimum}, 20'000}, "minimum of uint32 with 20000"}};
  for (const auto& oddity : oddities) {
    Simulation simulation(1, 10);
    simulation.plan([&](size_t host) { return host == 4 ? oddity.first : usual; });
    simulation.finish();
    for (const auto& rank : simulation.ranks) {
      for (const char* words : {"<host 4>", oddity.second, "sum of uint32 with 20000 elements"}) {
        EXPECT_NE(rank.failure.find(words), std::string::npos) << rank.failure;
      }
    }
  }
}

}  // namespace
}  // namespace weft::test
