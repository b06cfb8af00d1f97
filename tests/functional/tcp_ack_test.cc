// TCP's acknowledgements, as src/link/tcp_acks.h describes them.
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <filesystem>

#include "support/child.h"

namespace weft::test {
namespace {

constexpr int rounds = 200;

// Of the socket that has sent the most.
unsigned unacknowledged_segments() {
  tcp_info busiest{};
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    tcp_info info{};
    socklen_t size = sizeof info;
    getsockopt(std::stoi(entry.path().filename()), IPPROTO_TCP, TCP_INFO, &info, &size);
    if (info.tcpi_data_segs_out > busiest.tcpi_data_segs_out) busiest = info;
  }
  return busiest.tcpi_unacked;
}

// One end of a stream of small messages, which the other end may answer.
struct End {
  explicit End(Channel& peer) : duplex(peer, plugin) {}

  void send() const { duplex.out.wait(duplex.out.send(out.whole())); }
  void* post_receive() const { return duplex.in.receive(in.whole()); }
  void receive() const { duplex.in.wait(post_receive()); }

  const Plugin plugin;
  const Duplex duplex;
  const Buffer out{duplex.out, 8};
  const Buffer in{duplex.in, 8};
};

// In how many rounds of a ping-pong the question was acknowledged ahead of the answer, if the end
// that answers first posts its next receive and calls `test` so many times.
int acknowledged_early(int idle_tests) {
  Child child([&](Channel& parent) {
    const End end(parent);
    void* question = end.post_receive();
    for (int round = 0; round < rounds; ++round) {
      end.duplex.in.wait(question);
      question = end.post_receive();
      for (int i = 0; i < idle_tests; ++i) EXPECT_FALSE(end.duplex.in.test(question));
      parent.meet();
      parent.meet();
      end.send();
    }
    end.duplex.in.wait(question);
  });
  const End end(child);
  int count = 0;
  for (int round = 0; round < rounds; ++round) {
    end.send();
    child.meet();
    count += unacknowledged_segments() == 0;
    child.meet();
    end.receive();
  }
  end.send();
  return count;
}

// The kernel's timers and the monitor's frames change some rounds either way.
TEST(TcpAck, LeavesWhileTheCallerIsIdle) { EXPECT_GT(acknowledged_early(4), rounds / 2); }

TEST(TcpAck, DoesNotHoldUpAnAnswer) { EXPECT_LT(acknowledged_early(0), rounds / 2); }

// By itself Linux would acknowledge every second one, since the first was answered.
TEST(TcpAck, FollowsEachMessageThatGoesOneWay) {
  Child child([&](Channel& parent) {
    const End end(parent);
    end.receive();
    end.send();
    for (int round = 0; round < rounds; ++round) {
      end.receive();
      parent.meet();
    }
  });
  const End end(child);
  end.send();
  end.receive();
  int count = 0;
  for (int round = 0; round < rounds; ++round) {
    end.send();
    child.meet();
    count += unacknowledged_segments() == 0;
  }
  EXPECT_GT(count, rounds * 2 / 3);
}

}  // namespace
}  // namespace weft::test
