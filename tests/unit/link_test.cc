// The link layer on a simulated network, under a service that sends numbers and writes.
#include <gtest/gtest.h>

#include <numeric>

#include "simulation/world.h"

namespace weft::sim {
namespace {

struct Number {
  static constexpr wire::Type type = wire::Type::grant;
  uint64_t value;
  uint64_t filler[3];
};

class Numbers final : public Service {
 public:
  bool on_record(const wire::Record& record) override {
    return wire::parse<Number>(record.body, [&](const Number& number, wire::Bytes) {
      received.push_back(number.value);
      return true;
    });
  }
  void resend_keys() override {}
  void on_peer_failed(Status /*status*/) override {}
  bool unused() const override { return idle; }

  std::vector<uint64_t> received;
  bool idle = false;
};

struct Process final : Services {
  explicit Process(Host& host)
      : rails(host.nics, host.tuning, host.clock, host.resources->workers,
              host.resources->listeners, -1),
        peers(rails, *this, host.clock, host.settings, host.hello, host.nccl_values,
              *host.resources) {
    host.rails = &rails;
    host.peers = &peers;
  }
  ~Process() { peers.shut_down(); }

  void serve(Peer& peer) override {
    peer.add_service(wire::Layer::message, std::make_unique<Numbers>());
  }
  void on_write(uint64_t /*completion_data*/, uint32_t /*length*/) override {}

  Rails rails;
  Peers peers;
};

struct TwoHosts {
  explicit TwoHosts(const Shape& shape, uint64_t seed = 1) : world(seed, shape) {
    world.peer(0, 1);
    pass(50ms);
  }

  Peer& peer(size_t host = 0) { return *world.find_peer(host, 1 - host); }
  Numbers& numbers(size_t host) {
    return static_cast<Numbers&>(peer(host).service(wire::Layer::message));
  }
  void pass(Time time) {
    world.run_until([] { return false; }, time);
  }
  std::string rail_in_use() { return peer().stream_rail().nic().name; }

  // Returns how long they took.
  Time send(size_t count) {
    const Time start = World::now();
    const size_t goal = numbers(1).received.size() + count;
    for (size_t i = 0; i < count; ++i) peer().stream().append(Number{sent++});
    EXPECT_TRUE(world.run_until([&] { return numbers(1).received.size() >= goal; }));
    return World::now() - start;
  }

  bool all_arrived_in_order() {
    std::vector<uint64_t> expected(sent);
    std::iota(expected.begin(), expected.end(), 0);
    return numbers(1).received == expected;
  }

  World world;
  Process first{world.hosts[0]};
  Process second{world.hosts[1]};
  uint64_t sent = 0;
};

TEST(OpTable, DropsANameThatIsNoLongerInUse) {
  for (const bool by_address : {false, true}) {
    OpTable table(by_address);
    Op op;
    void* const stale = table.add(op);
    EXPECT_EQ(table.find(stale), &op);
    table.remove(op);
    for (size_t posts = 0; posts < OpTable::resting_slots; ++posts) {
      void* const name = table.add(op);
      ASSERT_EQ(table.find(stale), nullptr);
      ASSERT_EQ(table.find(name), &op);
      table.remove(op);
    }
    EXPECT_EQ(table.find(nullptr), nullptr);
    EXPECT_EQ(table.find(&op), nullptr);
  }
}

TEST(Inbox, PutsRepeatedAndOvertakingFramesInOrder) {
  Dice dice(1);
  Outbox outbox;
  for (uint64_t value = 0; value < 500; ++value) outbox.append(Number{value});
  Inbox inbox(*std::pmr::new_delete_resource());
  std::vector<std::byte> got;
  while (inbox.received() < outbox.end()) {
    const uint64_t offset = dice.below(500) * wire::record_size<Number>();
    ASSERT_TRUE(
        inbox.accept(offset, outbox.slice(offset, 40 + dice.below(900)),
                     [&](wire::Bytes run) { got.insert(got.end(), run.begin(), run.end()); }));
  }
  EXPECT_TRUE(std::ranges::equal(got, outbox.slice(0, SIZE_MAX)));
  EXPECT_TRUE(outbox.ends_record(80));
  EXPECT_FALSE(outbox.ends_record(81));
  EXPECT_FALSE(outbox.ends_record(outbox.end() + 40));
}

TEST(RecordStream, OutlivesARailOnEveryKindOfProvider) {
  for (const Provider provider :
       {Provider::tcp, Provider::rxm, Provider::efa_direct, Provider::cxi}) {
    for (const bool silent : {false, true}) {
      TwoHosts hosts({.provider = provider, .rails = 2});
      hosts.world.fabric.faults = {.repeat_odds = 3, .cuts_are_silent = silent};
      hosts.send(100);
      hosts.world.hosts[1].ports[0].cut = true;
      EXPECT_LT(hosts.send(100), 3s);
      EXPECT_TRUE(hosts.all_arrived_in_order());
      EXPECT_EQ(hosts.rail_in_use(), "nic1");
    }
  }
}

TEST(RecordStream, WritesExpectedRecordsIntoTheRingTogether) {
  TwoHosts hosts({});
  const uint64_t before = hosts.world.fabric.requests();
  for (int i = 0; i < 8; ++i)
    hosts.peer().stream().append_expected(Number{hosts.sent++}, {}, Due::now);
  hosts.first.peers.send_due();
  while (hosts.world.fabric.step()) {
  }
  EXPECT_FALSE(hosts.second.peers.poll());  // it gets no completion
  EXPECT_TRUE(hosts.peer(1).stream().read_ring());
  EXPECT_TRUE(hosts.all_arrived_in_order());
  EXPECT_EQ(hosts.world.fabric.requests() - before, 1U);
}

TEST(Links, AStandbyTakesOverAndHandsBack) {
  for (const Provider provider : {Provider::tcp, Provider::efa_direct, Provider::cxi}) {
    TwoHosts hosts({.provider = provider, .standbys = 1});
    hosts.world.fabric.faults.cuts_are_silent = true;
    hosts.send(10);
    EXPECT_FALSE(hosts.first.rails[1].was_wanted());
    hosts.world.hosts[0].ports[0].cut = true;
    EXPECT_LT(hosts.send(10), 3s);
    hosts.pass(100ms);  // for the better of the paths that were tried
    EXPECT_EQ(hosts.rail_in_use(), "nic1");
    hosts.world.hosts[0].ports[0].cut = false;
    hosts.pass(10s);
    hosts.send(10);
    EXPECT_EQ(hosts.rail_in_use(), "nic0");
    EXPECT_TRUE(hosts.all_arrived_in_order());
  }
}

TEST(Links, FindCrossedCablesByTrial) {
  TwoHosts hosts({.rails = 2, .crossed = true});
  hosts.world.fabric.faults.cuts_are_silent = true;
  EXPECT_LT(hosts.send(10), 3s);
  hosts.pass(1s);
  EXPECT_EQ(std::ranges::count_if(hosts.peer().leads(), &Link::takes_chunks), 2);
}

TEST(Liveness, BlamesAFrozenPeerAndNotItsLinks) {
  TwoHosts hosts({.rails = 2});
  hosts.world.hosts[0].settings.peer_timeout = 20s;
  hosts.peer().await(Wait::receive);
  hosts.peer().stream().append(Number{});
  const auto run_first_alone = [&](Time time) {
    for (; time > 0s; time -= 10ms) World::pass(10ms), hosts.world.tick(hosts.world.hosts[0]);
  };
  run_first_alone(19s);
  EXPECT_EQ(std::ranges::count_if(hosts.peer().leads(), &Link::up), 2);
  run_first_alone(2s);
  EXPECT_NE(hosts.peer().failure().find("is silent"), std::string::npos);
}

TEST(Liveness, ForgetsAnUnusedPeerOnlyOnceItIsSilent) {
  TwoHosts hosts({});
  hosts.world.hosts[0].settings.peer_timeout = 2s;
  hosts.numbers(0).idle = true;
  hosts.pass(10s);
  ASSERT_NE(hosts.world.find_peer(0, 1), nullptr);
  for (int i = 0; i < 300; ++i) World::pass(10ms), hosts.world.tick(hosts.world.hosts[0]);
  EXPECT_EQ(hosts.world.find_peer(0, 1), nullptr);
}

// As when the request has come over each of many sockets.
TEST(Liveness, AnswersTheCopiesOfAPollRequestOnce) {
  TwoHosts hosts({});
  std::vector<std::byte> request;
  wire::append(request, wire::PollRequest{});
  for (int round = 0; round < 3; ++round) {
    for (int copy = 0; copy < 24; ++copy) hosts.world.forge_note(0, 1, request);
    hosts.peer(1).request_tick();
    hosts.world.tick(hosts.world.hosts[1]);
    int answers = 0;
    while (hosts.world.move_note()) ++answers;
    EXPECT_EQ(answers, 1);
    hosts.pass(100ms);
  }
}

// It holds its chunks for as long as the test says, and sends nothing.
struct Holder final : ChunkOwner {
  void launch(Chunk& chunk) override {
    List<Chunk, OnLink>::remove(chunk);
    chunk.state = Chunk::State::sent;
    chunk.link->path().estimate.on_sent(chunk);
  }
  void on_event(Chunk& /*chunk*/, const Event& /*event*/) override {}
  void on_over(Chunk& /*chunk*/, bool /*arrived*/) override {}
  static void confirm(Chunk& chunk) {
    chunk.state = Chunk::State::waiting;
    chunk.link->path().estimate.on_concluded(chunk, true);
  }

  // Returns how many took the second rail.
  size_t carry(Peer& peer, size_t count, size_t size, Time first_rail, Time second_rail) {
    std::deque<Chunk> chunks;
    while (chunks.size() < count) {
      peer.place(chunks.emplace_back(*this, Op::Kind::write, nullptr, nullptr, size));
    }
    const auto on_second = [](const Chunk& chunk) { return chunk.link->index() == 1; };
    for (const bool second : {false, true}) {
      World::pass(second ? second_rail - first_rail : first_rail);
      for (Chunk& chunk : chunks) {
        if (on_second(chunk) == second) confirm(chunk);
      }
    }
    return std::ranges::count_if(chunks, on_second);
  }
};

TEST(Scheduler, DoesNotTakeLatencyForSlowness) {
  TwoHosts hosts({.rails = 2});
  Holder holder;
  Peer& peer = hosts.peer();
  holder.carry(peer, 2, 256 << 10, 20us, 20us);
  holder.carry(peer, 1, 128, 20us, 20us);
  EXPECT_EQ(holder.carry(peer, 16, 256 << 10, 160us, 160us), 8U);
}

TEST(Scheduler, GivesARailLittleUntilItsSpeedIsKnown) {
  TwoHosts hosts({.rails = 2});
  Holder holder;
  Peer& peer = hosts.peer();
  std::deque<Chunk> chunks;
  while (chunks.size() < 8) {
    peer.place(chunks.emplace_back(holder, Op::Kind::write, nullptr, nullptr, 256 << 10));
  }
  const auto placed = [&] { return std::ranges::count_if(chunks, &Chunk::under_way); };
  EXPECT_EQ(placed(), 2);

  // The first rail proves fast, while the second is still at its chunk.
  const Link* stuck = chunks[1].link;
  for (int round = 0; round < 100; ++round) {
    hosts.pass(1ms);
    for (Chunk& chunk : chunks) {
      if (chunk.under_way() && chunk.link != stuck) Holder::confirm(chunk);
    }
  }
  EXPECT_EQ(std::ranges::count(chunks, nullptr, &Chunk::link), 0);
  EXPECT_EQ(std::ranges::count(chunks, stuck, &Chunk::link), 1);
}

// How many chunks of 32 KiB the lone path takes at once, after each 128 KiB have taken `time`.
ptrdiff_t taken_by_a_lone_path(Time round_trip, Time time) {
  TwoHosts hosts({.provider = Provider::tcp, .bulk_links = 0, .delay = round_trip / 2});
  hosts.pass(1s);
  Holder holder;
  std::deque<Chunk> chunks;
  const auto place = [&](size_t size) -> Chunk& {
    Chunk& chunk = chunks.emplace_back(holder, Op::Kind::write, nullptr, nullptr, size);
    chunk.link = hosts.peer().leads().front();
    return chunk;
  };
  for (int sample = 0; sample < 8; ++sample) {
    holder.launch(place(128 << 10));
    World::pass(time);
    Holder::confirm(chunks.back());
  }
  while (chunks.size() < 8 + 200) hosts.peer().place(place(32 << 10));
  return std::ranges::count_if(chunks, &Chunk::under_way);
}

TEST(Scheduler, HoldsBackALonePathThatIsSlowButNotOneThatIsLong) {
  EXPECT_EQ(taken_by_a_lone_path(0ms, 200ms), 8) << "the least load is 256 KiB";
  EXPECT_EQ(taken_by_a_lone_path(20ms, 20ms), 200);
}

TEST(Scheduler, GivesASlowRailItsShare) {
  TwoHosts hosts({.rails = 2});
  Holder holder;
  holder.carry(hosts.peer(), 2, 256 << 10, 20us, 80us);
  EXPECT_EQ(holder.carry(hosts.peer(), 20, 256 << 10, 1ms, 1ms), 4U);
}

}  // namespace
}  // namespace weft::sim
