// Matching, confirmation and flushes on a simulated network, one step at a time.
#include <gtest/gtest.h>

#include "message/connections.h"
#include "message/progress.h"
#include "simulation/memory.h"
#include "simulation/world.h"

namespace weft::sim {
namespace {

constexpr size_t room = 1000;

struct Process final : Services {
  Process(Host& host, bool on_gpu)
      : rails(host.nics, host.tuning, host.clock, host.resources->workers,
              host.resources->listeners, -1),
        region(rails.registrar(), {.memory = {memory.data(), memory.size(), on_gpu ? 0 : -1},
                                   .writable = true,
                                   .readable = on_gpu}),
        pools{nullptr, {0, SIZE_MAX}, ArrivalRoom(SIZE_MAX)},
        peers(rails, *this, host.clock, host.settings, host.hello, host.nccl_values,
              *host.resources) {
    host.rails = &rails;
    host.peers = &peers;
  }
  ~Process() { peers.shut_down(); }

  void serve(Peer& peer) override {
    peer.add_service(wire::Layer::parcel,
                     std::make_unique<Parcels>(peer, parcel_pools, parcel_receivers));
    peer.add_service(wire::Layer::message, std::make_unique<Connections>(peer, pools, listeners));
  }
  void on_write(uint64_t data, uint32_t length) override {
    const auto unpacked = wire::CompletionData::unpack(data);
    if (unpacked.ticket == unpacked.parcel_ticket)
      return parcel_receivers.on_chunk_written(unpacked);
    on_chunk_written(pools, data, length);
  }

  std::span<std::byte> slot(size_t number, size_t size) {
    return std::span(memory).subspan(number * room, size);
  }

  std::vector<std::byte> memory = std::vector<std::byte>(16 * room);
  Rails rails;
  Region region;
  ParcelSender::Pools parcel_pools;
  ParcelReceiver::Set parcel_receivers;
  Pools pools;
  Listeners listeners{{1, {}}};
  Peers peers;
};

// A connection from the first host to the second. A message's bytes are named by its slot.
struct Pair {
  explicit Pair(const Shape& shape, const char* second_values = "") : world(1, shape) {
    world.hosts[1].nccl_values = second_values;
    sender = &Connections::of(world.peer(0, 1)).connect(1);
    world.run_until([] { return false; }, 50ms + 20 * shape.delay);
    if (!to.listeners[1].arrivals.empty()) receiver = to.listeners[1].arrivals.front();
  }

  Request* send(size_t slot, size_t size, int tag = 0) {
    fill(from.slot(slot, size), slot);
    Request* request = nullptr;
    sender->post({from.slot(slot, size).data(), size, tag, &from.region}, request);
    return request;
  }
  Request* receive(size_t slot, size_t size = room, int tag = 0) {
    Request* request = nullptr;
    receiver->post(std::array{Buffer{to.slot(slot, size).data(), size, tag, &to.region}}, request);
    return request;
  }

  // These leave the clock and the timers alone.
  bool test(Request* request) {
    bool done = false;
    Process& owner = &request->connection == sender ? from : to;
    status = test_request(owner.peers, *request, done, &size_seen);
    return done;
  }
  void deliver() {
    while (world.fabric.step()) {
    }
  }
  bool finish_in_no_time(Request* request) {
    for (int turn = 0; turn < 400; ++turn) {
      if (test(request)) return true;
      for (Process* process : {&from, &to}) process->peers.poll(), process->peers.send_due();
      deliver();
    }
    return false;
  }

  Status wait(Request* request) {
    EXPECT_TRUE(world.run_until([&] { return test(request) || status != Status::success; }));
    return status;
  }

  World world;
  Process from{world.hosts[0], false};
  Process to{world.hosts[1], world.hosts[1].nics.front().gpu.direct};
  Sender* sender;
  Receiver* receiver = nullptr;
  Status status = Status::success;
  int size_seen = 0;
};

const Shape every_way[] = {{Provider::tcp, CarrierChoice::write},
                           {Provider::rxm, CarrierChoice::tagged},
                           {Provider::rxm, CarrierChoice::write},
                           {Provider::efa_direct, CarrierChoice::write},
                           {Provider::cxi, CarrierChoice::tagged}};

TEST(Matching, EachTagKeepsItsOrderWhetherMessagesAreSmallOrLarge) {
  for (const Shape& shape : every_way) {
    Pair pair(shape);
    const size_t sizes[] = {900, 8, 0, 500};
    std::vector<Request*> sends;
    sends.reserve(4);
    for (size_t slot = 0; slot < 4; ++slot) sends.push_back(pair.send(slot, sizes[slot], slot % 2));
    for (const size_t slot : {1, 3, 0, 2}) {
      ASSERT_EQ(pair.wait(pair.receive(slot, room, slot % 2)), Status::success);
      EXPECT_EQ(pair.size_seen, sizes[slot]);
      EXPECT_TRUE(holds(pair.to.slot(slot, sizes[slot]), slot));
    }
    for (Request* send : sends) EXPECT_EQ(pair.wait(send), Status::success);
  }
}

TEST(Matching, AnOversizedMessageFailsBothEndsAndWritesNothing) {
  for (const Shape& shape : every_way) {
    Pair pair(shape);
    Request* send = pair.send(0, 500);
    EXPECT_EQ(pair.wait(pair.receive(0, 499)), Status::invalid_usage);
    // A send that leaves ahead of its grant is done before either end can know.
    if (shape.provider != Provider::tcp) {
      EXPECT_EQ(pair.wait(send), Status::invalid_usage);
    }
    ASSERT_TRUE(pair.world.run_until([&] { return pair.sender->failed(); }));
    EXPECT_EQ(pair.sender->report(), Status::invalid_usage);
    EXPECT_TRUE(is_blank(pair.to.memory));
  }
}

// With the receive that Tagged posts, that makes three posts on Slingshot.
TEST(Cost, AMessageIsOneGrantAndOneChunkWhereCompletionsProveDelivery) {
  for (const Shape& shape : std::span(every_way).last(2)) {
    Pair pair(shape);
    const uint64_t before = pair.world.fabric.requests();
    Request* receive = pair.receive(0);
    ASSERT_TRUE(pair.finish_in_no_time(pair.send(0, 700)));
    ASSERT_TRUE(pair.finish_in_no_time(receive));
    EXPECT_EQ(pair.size_seen, 700);
    EXPECT_EQ(pair.world.fabric.requests() - before, 2U);
  }
}

TEST(Cost, ABurstSharesItsGrantsAndItsDoorbell) {
  Pair pair({});
  const Fabric& fabric = pair.world.fabric;
  const auto before = std::pair(fabric.requests(), fabric.doorbells());
  std::vector<Request*> requests;
  for (size_t slot = 0; slot < 8; ++slot) {
    requests.push_back(pair.receive(slot));
    requests.push_back(pair.send(slot, 700));
  }
  for (Request* request : requests) ASSERT_TRUE(pair.finish_in_no_time(request));
  EXPECT_EQ(fabric.requests() - before.first, 9U);
  EXPECT_EQ(fabric.doorbells() - before.second, 2U);
}

TEST(Confirmation, AChunkThatWasReportedDoneAndIsMissingFailsLoudly) {
  Pair pair({});
  pair.world.fabric.faults.loses_arrivals = true;
  Request* receive = pair.receive(0);
  ASSERT_EQ(pair.wait(pair.send(0, 700)), Status::success);
  pair.sender->peer().withdraw_exposed();
  EXPECT_EQ(pair.wait(receive), Status::remote_error);
  EXPECT_NE(pair.sender->peer().failure().find("reported as delivered never reached it"),
            std::string::npos);
}

TEST(Confirmation, ACloseDoesNotOvertakeTheLastMessage) {
  Pair pair({.rails = 2});
  // The first rail carries the Close, and is read first.
  Request* first = pair.receive(0, 200);
  Request* second = pair.receive(1, 200);
  pair.test(first);
  pair.deliver();
  for (Request* send : {pair.send(0, 200), pair.send(1, 200)}) {
    while (!pair.test(send)) pair.deliver();
  }
  pair.sender->abort();
  pair.from.peers.send_all();
  pair.deliver();
  EXPECT_EQ(pair.wait(first), Status::success);
  EXPECT_EQ(pair.wait(second), Status::success);
  EXPECT_TRUE(pair.receiver->failed());
}

const Shape far_tcp{.provider = Provider::tcp, .rails = 2, .delay = 5ms};

// Whichever rail has the chunks, they are lost. The first message has its grant, and the second
// has not.
TEST(Copies, OutliveTheirLinkTheirBufferAndTheirConnection) {
  for (const size_t rail : {0, 1}) {
    Pair pair(far_tcp);
    Request* first = pair.receive(0);
    pair.world.run_until([] { return false; }, 50ms);
    pair.world.hosts[1].ports[rail].cut = true;
    for (const size_t slot : {0, 1}) ASSERT_TRUE(pair.finish_in_no_time(pair.send(slot, 900)));
    std::ranges::fill(pair.from.memory, std::byte{0});
    EXPECT_TRUE(pair.sender->abort().drained());
    Connections::of(pair.sender->peer()).remove(*std::exchange(pair.sender, nullptr));
    ASSERT_EQ(pair.wait(first), Status::success);
    ASSERT_EQ(pair.wait(pair.receive(1)), Status::success);
    for (const size_t slot : {0, 1}) EXPECT_TRUE(holds(pair.to.slot(slot, 900), slot));
    EXPECT_TRUE(pair.world.run_until([&] { return pair.receiver->failed(); }));
  }
}

TEST(Copies, AreNotMadeBeyondTheBudget) {
  Shape shape = far_tcp;
  shape.memory = 0;
  Pair pair(shape);
  Request* receive = pair.receive(0);
  pair.world.run_until([] { return false; }, 50ms);
  Request* send = pair.send(0, 900);
  EXPECT_FALSE(pair.finish_in_no_time(send));
  EXPECT_EQ(pair.wait(send), Status::success);
  EXPECT_EQ(pair.wait(receive), Status::success);
}

TEST(Credit, APeerThatSendsBeyondItIsFailedByName) {
  const std::function<void(Sender&)> overruns[] = {
      [](Sender& sender) {
        sender.stream().append(wire::Piece{.parcel = {1, 1 << 30, 8, 8}});
      },
      [](Sender& sender) {
        sender.stream().append(wire::Piece{.parcel = {77, 0, 8, 8}});
      },
      [](Sender& sender) {
        for (uint32_t count = 0; count <= 2 * EarlyBudget::largest / 256; ++count) {
          sender.stream().append(wire::Eager{sender.id(), wire::first_number});
        }
      }};
  for (const auto& overrun : overruns) {
    Pair pair(far_tcp);
    ASSERT_EQ(pair.sender->id(), pair.receiver->id());
    overrun(*pair.sender);
    const Peer& peer = pair.receiver->peer();
    ASSERT_TRUE(pair.world.run_until([&] { return peer.failed(); }));
    EXPECT_NE(peer.failure().find("host0"), std::string::npos);
    EXPECT_NE(peer.failure().find("more than its credit"), std::string::npos);
  }
}

// ---- Encryption

Shape encrypted(size_t memory = 1 << 20) {
  Shape shape = far_tcp;
  shape.encrypts = true;
  shape.memory = memory;
  return shape;
}

TEST(Encryption, NoChunkThatWasChangedCutReplayedOrSwappedIsDelivered) {
  using Transfer = Fabric::Transfer;
  // Each is given a write of the second message, and the one before it.
  const std::function<void(Transfer&, const Transfer&)> attacks[] = {
      [](Transfer& write, const Transfer&) { write.buffer.back() ^= std::byte{1}; },
      [](Transfer& write, const Transfer&) { write.buffer = write.buffer.first(8); },
      [](Transfer& write, const Transfer& earlier) {
        std::copy_n(earlier.copy.begin(), std::min(earlier.copy.size(), write.buffer.size()),
                    write.buffer.begin());
      },
      [](Transfer& write, const Transfer&) { write.address += wire::chunk_alignment; }};
  for (const auto& attack : attacks) {
    Pair pair(encrypted());
    Transfer earlier{};
    bool attacks_now = false;
    pair.world.fabric.tamper = [&](Transfer& transfer) {
      if (transfer.kind != Transfer::Kind::write) return;
      if (attacks_now) return attack(transfer, earlier);
      earlier.copy.assign(transfer.buffer.begin(), transfer.buffer.end());
    };
    for (const Status expected : {Status::success, Status::remote_error}) {
      const size_t slot = attacks_now ? 1 : 0;
      Request* receive = pair.receive(slot);
      pair.wait(pair.send(slot, 300));
      EXPECT_EQ(pair.wait(receive), expected);
      attacks_now = true;
    }
    EXPECT_TRUE(holds(pair.to.slot(0, 300), 0));
    EXPECT_TRUE(is_blank(pair.to.slot(1, room)));
    EXPECT_NE(pair.receiver->peer().failure().find("fails authentication"), std::string::npos);
  }
}

TEST(Encryption, AFrameThatWasChangedFailsThePeerAndOneThatIsReplayedDoesNothing) {
  Pair pair(encrypted());
  Peer& peer = pair.receiver->peer();
  std::vector<std::byte> recorded;
  pair.world.fabric.tamper = [&](Fabric::Transfer& frame) {
    wire::Bytes bytes = frame.buffer;
    const auto head = wire::take<wire::Frame>(bytes);
    if (head && head->token == peer.token() && bytes.size() > 60) {
      recorded.assign(frame.buffer.begin(), frame.buffer.end());
    }
  };
  Request* first = pair.receive(0);
  Request* second = pair.receive(1);
  ASSERT_EQ(pair.wait(pair.send(0, 60)), Status::success);
  ASSERT_EQ(pair.wait(first), Status::success);
  const auto replay = [&] {
    wire::Bytes bytes = recorded;
    const wire::Frame head = wire::take<wire::Frame>(bytes).value_or(wire::Frame{});
    ASSERT_EQ(head.token, peer.token());
    peer.on_frame(head, bytes);
  };
  replay();
  EXPECT_FALSE(peer.failed());
  EXPECT_FALSE(pair.test(second));

  const uint64_t next = peer.stream().received();
  std::memcpy(&recorded[offsetof(wire::Frame, offset)], &next, sizeof next);
  replay();
  EXPECT_EQ(pair.wait(second), Status::remote_error);
  EXPECT_TRUE(is_blank(pair.to.slot(1, room)));
}

// The messages with the first tag take all the credit, and their receives come last.
TEST(Encryption, AMessageWithItsGrantGoesThoughThereIsNoCredit) {
  for (const size_t memory : {0, 12 << 10}) {
    Pair pair(encrypted(memory));
    std::vector<Request*> ahead;
    for (size_t slot = 1; slot < 16; ++slot) ahead.push_back(pair.send(slot, room, 1));
    pair.world.run_until([&] { return pair.test(ahead.back()); }, 500ms);
    ASSERT_FALSE(pair.test(ahead.back()));
    Request* receive = pair.receive(0);
    ASSERT_EQ(pair.wait(pair.send(0, room)), Status::success);
    ASSERT_EQ(pair.wait(receive), Status::success);
    for (size_t slot = 1; slot < 16; ++slot) {
      ASSERT_EQ(pair.wait(pair.receive(slot, room, 1)), Status::success);
    }
    for (size_t slot = 0; slot < 16; ++slot) EXPECT_TRUE(holds(pair.to.slot(slot, room), slot));
  }
}

TEST(Area, NeverGivesOneByteTwiceAndRefusesOnlyWhatFitsNoGap) {
  constexpr size_t units = 64;
  constexpr size_t unit = wire::chunk_alignment;
  Dice dice(1);
  Area area(units * unit, {});
  std::array<Extent, 24> extents;
  std::string taken(units, '.');
  for (int step = 0; step < 20'000; ++step) {
    Extent& extent = extents.at(dice.below(extents.size()));
    if (extent.linked()) {
      const size_t length = divide_up(extent.size, unit);
      taken.replace(extent.offset / unit, length, length, '.');
      extent.unlink();
      continue;
    }
    const size_t size = 1 + dice.below(12 * unit);
    const size_t length = divide_up(size, unit);
    const size_t gap = taken.find(std::string(length, '.'));
    ASSERT_EQ(area.take(extent, size, {}), gap != std::string::npos);
    if (gap == std::string::npos) continue;
    ASSERT_EQ(extent.offset, gap * unit);
    taken.replace(gap, length, length, 'x');
  }
}

TEST(Report, TheTotalsKeepWhatAPeerDidAfterItHasGone) {
  Pair pair({});
  Request* receive = pair.receive(0);
  ASSERT_EQ(pair.wait(pair.send(0, 200)), Status::success);
  ASSERT_EQ(pair.wait(receive), Status::success);
  EXPECT_EQ(pair.from.peers.report().totals.sent_messages, 1);

  pair.world.kill(1);
  Connections::of(pair.sender->peer()).remove(*pair.sender);
  ASSERT_TRUE(pair.world.run_until([&] { return pair.from.peers.all().empty(); }));
  EXPECT_EQ(pair.from.peers.report().totals.sent_messages, 1);
}

TEST(SetUp, RanksThatDisagreeAreBothTold) {
  Pair pair({}, "NCCL_BUFFSIZE=1\n");
  EXPECT_EQ(pair.receiver, nullptr);
  EXPECT_EQ(pair.sender->failure().status(), Status::invalid_usage);
  for (const std::string& text :
       {std::string(pair.sender->failure().what()), pair.to.listeners[1].refusal}) {
    EXPECT_NE(text.find("host1 (pid 2) has NCCL_BUFFSIZE=1"), std::string::npos) << text;
  }
}

TEST(GpuMemory, ASmallMessageWaitsForNoGrantAndTheNicCopiesIt) {
  for (const CarrierChoice carrier : {CarrierChoice::write, CarrierChoice::tagged}) {
    Pair pair({.provider = Provider::efa, .carrier = carrier, .gpu_direct = true});
    // More than there are bounce buffers.
    for (int i = 0; i < 24; ++i) ASSERT_TRUE(pair.finish_in_no_time(pair.send(0, 50, i)));
    pair.world.run_until([] { return false; }, 5ms);
    std::vector<Request*> receives;
    receives.reserve(24);
    for (int i = 0; i < 24; ++i) receives.push_back(pair.receive(i % 16, room, i));
    EXPECT_TRUE(is_blank(pair.to.memory)) << "the CPU wrote it";
    for (Request* receive : receives) ASSERT_TRUE(pair.finish_in_no_time(receive));
    for (size_t slot = 0; slot < 16; ++slot) EXPECT_TRUE(holds(pair.to.slot(slot, 50), 0));
    Request* flush = pair.receiver->flush(pair.to.region, pair.to.memory.data());
    EXPECT_TRUE(flush != nullptr && pair.wait(flush) == Status::success);
  }
}

TEST(GpuMemory, ASmallMessageThatHasItsGrantIsOneWrite) {
  Pair pair({.gpu_direct = true});
  for (int i = 0; i < 10; ++i) {
    Request* receive = pair.receive(0, 50);
    pair.world.run_until([] { return false; }, 2ms);
    const uint64_t before = pair.world.fabric.requests();
    ASSERT_TRUE(pair.finish_in_no_time(pair.send(0, 50)));
    ASSERT_TRUE(pair.finish_in_no_time(receive));
    EXPECT_EQ(pair.world.fabric.requests() - before, 1U);
  }
}

TEST(GpuMemory, ACopyMovesToTheStandbyAndFailsIfNoNicCanMakeIt) {
  Pair pair({.standbys = 1, .gpu_direct = true});
  for (size_t slot = 0; slot < 2; ++slot)
    ASSERT_EQ(pair.wait(pair.send(slot, 50)), Status::success);
  pair.world.run_until([] { return false; }, 5ms);
  pair.world.hosts[1].ports[0].cut = true;
  ASSERT_EQ(pair.wait(pair.receive(0)), Status::success);
  EXPECT_TRUE(holds(pair.to.slot(0, 50), 0));

  pair.world.hosts[1].ports[1].cut = true;
  Request* receive = pair.receive(1);
  const auto ended = [&] { return pair.test(receive) || pair.status != Status::success; };
  ASSERT_TRUE(pair.world.run_until(ended, 130s));
  EXPECT_NE(pair.status, Status::success);
  EXPECT_FALSE(pair.receiver->copying());
}

TEST(Flush, ADeadNicDelaysOnlyTheFlushOfWhatItWrote) {
  Pair pair({.rails = 2, .gpu_direct = true});
  pair.world.fabric.faults.cuts_are_silent = true;
  const auto carry = [&] {
    Request* receive = pair.receive(0);
    ASSERT_EQ(pair.wait(pair.send(0, room)), Status::success);
    ASSERT_EQ(pair.wait(receive), Status::success);
  };
  const auto time_to_flush = [&] {
    const Time start = World::now();
    Request* flush = pair.receiver->flush(pair.to.region, pair.to.memory.data());
    EXPECT_TRUE(flush != nullptr && pair.wait(flush) == Status::success);
    return World::now() - start;
  };
  carry();
  pair.world.hosts[1].ports[1].cut = true;
  EXPECT_GT(time_to_flush(), 1s);
  EXPECT_EQ(pair.receiver->flush(pair.to.region, pair.to.memory.data()), nullptr);
  carry();
  EXPECT_LT(time_to_flush(), 20ms);
}

}  // namespace
}  // namespace weft::sim
