// Junk and wrong tokens at the plugin's own port. These tests alone know what is in a handle.
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <deque>

#include "fault/fault.h"
#include "support/usage.h"
#include "wire/completion_data.h"
#include "wire/handle.h"

namespace weft::test {
namespace {

template <class Change>
NetHandle changed(const NetHandle& original, Change&& change) {
  auto handle = std::bit_cast<Handle>(original);
  change(handle);
  return std::bit_cast<NetHandle>(handle);
}

// A plain socket to a port on which this test's own process listens.
class Stranger {
 public:
  explicit Stranger(const NetHandle& handle)
      : Stranger(std::bit_cast<Handle>(handle).addresses[0].port) {}
  explicit Stranger(uint16_t port) : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
    const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    const timeval brief{0, 200'000};
    if (::connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
      throw Failure("cannot reach the listener's port: " + errno_text(errno));
    }
    setsockopt(socket_, SOL_SOCKET, SO_SNDTIMEO, &brief, sizeof brief);
  }
  Stranger(const Stranger&) = delete;
  ~Stranger() { close(socket_); }

  // False once the other end takes no more.
  bool say(wire::Bytes bytes) const {
    return send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes);
  }

  bool turned_away() const {
    char byte = 0;
    const ssize_t got = recv(socket_, &byte, 1, MSG_DONTWAIT);
    return got == 0 || (got < 0 && errno != EAGAIN);
  }

 private:
  int socket_;
};

// The tcp provider's request to connect, which brings `size` bytes of the caller's.
std::vector<std::byte> connection_request(uint16_t size, size_t sent) {
  constexpr size_t header = 32;
  std::vector<std::byte> request(header + sent, std::byte{0});
  request[0] = std::byte{3};  // the version; the type, 0, follows
  request[2] = std::byte(size >> 8);
  request[3] = std::byte(size);
  request[31] = std::byte{1};  // tells the caller's byte order
  fill(std::span(request).subspan(header), size);
  return request;
}

// The provider's header for a write that names no memory, and so needs no key, but still gives its
// target a completion. Then an acknowledgement that nobody awaits.
std::vector<std::byte> forged_completion(uint32_t ticket) {
  struct Header {
    uint8_t version, operation;
    uint16_t flags;
    uint8_t operation_data, targets, header_size, id;
    uint64_t size, completion_data;
  };
  const uint64_t data = wire::CompletionData{.ticket = ticket, .last = true, .size = bulk}.pack();
  const std::array<Header, 2> headers{Header{3, 4, 1, 0, 0, 24, 0, 24, data},
                                      Header{3, 0, 0, 2, 0, 16, 0, 16, 0}};
  const wire::Bytes bytes = wire::bytes_of(headers);
  return {bytes.begin(), bytes.end()};
}

class Strangers : public testing::Test {
 protected:
  // The listener was not taken, and still serves its rightful peer.
  void TearDown() override {
    EXPECT_FALSE(listener_.try_accept());
    const Comm out = connect(plugin_, listener_.handle());
    const Comm in = listener_.accept();
    Flow sending(out, Plan::sample());
    Flow receiving(in, Plan::sample());
    finish(std::array{&sending, &receiving});
  }

  void expect_refusal(Status expected, const std::string& word, const NetHandle& handle) {
    const LogCapture log;
    EXPECT_EQ(status_of([&] { connect(plugin_, handle); }), expected);
    EXPECT_EQ(log.warnings(word).size(), 1U) << word;
  }

  const Plugin plugin_;
  const Listener listener_{plugin_};
};

TEST_F(Strangers, JunkDisturbsNoTraffic) {
  const Duplex duplex(plugin_);
  Traffic traffic(duplex);
  std::vector<std::byte> junk(4 * KiB);
  for (size_t round = 0; round < 100; ++round) {
    fill(junk, round);
    // Half of it begins like a note, of each type in turn.
    const wire::Head head{wire::Type(60 + round / 2 % 12), static_cast<uint32_t>(round * 4)};
    const Stranger stranger(listener_.handle());
    if (round % 2 == 0) stranger.say(wire::bytes_of(head));
    stranger.say(std::span(junk).first(round * 37));
    traffic.step();
  }
  traffic.advance();
}

TEST_F(Strangers, NoProviderTrafficIsReadWithoutTheToken) {
  const LogCapture log;
  const Duplex duplex(plugin_);
  Traffic traffic(duplex);
  traffic.advance();
  const Duplex idle(plugin_);
  const Buffer target(idle.in, bulk);
  void* receive = idle.in.receive(target.whole());
  const std::pair<uint16_t, size_t> requests[] = {{0, 0}, {8, 8}, {256, 256}, {65535, 4096}};
  std::deque<Stranger> crowd;
  for (uint32_t round = 0; round < 20; ++round) {
    for (const uint16_t port : listening_ports()) {
      const Stranger& stranger = crowd.emplace_back(port);
      const auto [claimed, sent] = requests[round % std::size(requests)];
      if (round % 5 != 0) stranger.say(connection_request(claimed, sent));
      for (uint32_t ticket = 0; ticket < 512; ++ticket) stranger.say(forged_completion(ticket));
      traffic.advance();
    }
  }
  traffic.run_until("all to be dropped",
                    [&] { return std::ranges::all_of(crowd, &Stranger::turned_away); });
  traffic.advance();
  EXPECT_FALSE(idle.in.test(receive));
  EXPECT_EQ(log.warnings(), std::vector<std::string>{});
}

TEST_F(Strangers, AHelloWithoutTheTokenIsTurnedAway) {
  const auto handle = std::bit_cast<Handle>(listener_.handle());
  std::vector<std::byte> note;
  wire::append(note, wire::Hello{.magic = wire::magic,
                                 .version = wire::version,
                                 .from_device = 1,
                                 .to_device = handle.device ^ 1,
                                 .token = 1});
  const Stranger stranger(listener_.handle());
  stranger.say(note);
  await("the socket to close", [&] { return stranger.turned_away(); });
}

TEST_F(Strangers, AnEndlessNoteIsNotBuffered) {
  const Memory filler(MiB);
  const long before = heap_bytes();
  const Stranger stranger(listener_.handle());
  stranger.say(wire::bytes_of(wire::Head{wire::Type::hello, UINT32_MAX}));
  for (int sent = 0; sent < 64 && stranger.say(filler.bytes());) ++sent;
  EXPECT_LT(heap_bytes() - before, static_cast<long>(MiB));
  await("the socket to close", [&] { return stranger.turned_away(); });
}

TEST_F(Strangers, ThoseWhoSayNothingKeepNobodyOut) {
  const LogCapture log;
  const Duplex duplex(plugin_);
  const Plan plan = Plan::of({bulk}).repeated(64);
  carry(duplex, plan);
  const long descriptors = open_descriptors();
  std::deque<Stranger> crowd;
  for (const uint16_t port : listening_ports()) {
    for (int count = 0; count < 200; ++count) {
      // Some stop in the middle of a request, or after its header, and some hang up.
      const Stranger& stranger = crowd.emplace_back(port);
      if (count % 3 != 0) stranger.say(connection_request(256, count % 2 * 8));
      if (count % 5 == 0) crowd.pop_back();
    }
  }
  carry(duplex, plan);
  await(
      "all to be dropped", [&] { return std::ranges::all_of(crowd, &Stranger::turned_away); },
      2 * patience());
  crowd.clear();
  await("their sockets to be closed", [&] { return open_descriptors() <= descriptors; });
  EXPECT_EQ(log.warnings(), std::vector<std::string>{});
}

TEST_F(Strangers, OneWhoSpeaksAfterItsEndpointHasClosedDoesNoHarm) {
  const Duplex duplex(plugin_);
  carry(duplex, Plan::of({bulk}));
  std::deque<Stranger> callers;
  for (const uint16_t port : listening_ports()) callers.emplace_back(port);
  carry(duplex, Plan::of({bulk}));
  Flow(duplex.in, Plan::of({bulk})).post();  // and aborts, which closes the endpoints
  const std::vector<std::byte> junk(64);
  for (const Stranger& caller : callers) caller.say(junk);
  carry(Duplex(plugin_));
}

TEST_F(Strangers, AWrongTokenTakesNoListener) {
  expect_refusal(Status::remote_error, "listener",
                 changed(listener_.handle(), [](Handle& handle) { handle.listener ^= 2; }));
  expect_refusal(Status::remote_error, "pid",
                 changed(listener_.handle(), [](Handle& handle) { handle.device ^= 2; }));
}

TEST_F(Strangers, AStaleHandleTakesNoListener) {
  const NetHandle stale = Listener(plugin_).handle();
  expect_refusal(Status::remote_error, "listener", stale);
}

TEST_F(Strangers, AHandleOfAnotherVersionNamesBoth) {
  expect_refusal(Status::invalid_usage,
                 format("version 77 and this process version {}", wire::version),
                 changed(listener_.handle(), [](Handle& handle) { handle.version = 77; }));
}

}  // namespace
}  // namespace weft::test
