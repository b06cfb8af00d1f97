// TCP's acknowledgements, as src/nic/delayed_acks.h describes them.
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include "host/files.h"
#include "support/child.h"

namespace weft::test {
namespace {

constexpr int rounds = 200;

struct Socket {
  int descriptor = -1;
  tcp_info info{};
};

// Each direction has a socket of its own, and `count` is that of the segments in one.
Socket busiest_socket(uint32_t tcp_info::*count) {
  const auto segments = [&](const Socket& socket) { return socket.info.*count; };
  Socket busiest;
  for (const std::string& name : list_directory("/proc/self/fd")) {
    Socket socket{std::stoi(name)};
    socklen_t size = sizeof socket.info;
    getsockopt(socket.descriptor, IPPROTO_TCP, TCP_INFO, &socket.info, &size);
    if (segments(socket) > segments(busiest)) busiest = socket;
  }
  return busiest;
}

bool all_is_acknowledged() {
  return busiest_socket(&tcp_info::tcpi_data_segs_out).info.tcpi_unacked == 0;
}

bool holds_back_the_next_ack() {
  int quick = 1;
  socklen_t size = sizeof quick;
  getsockopt(busiest_socket(&tcp_info::tcpi_data_segs_in).descriptor, IPPROTO_TCP, TCP_QUICKACK,
             &quick, &size);
  return quick == 0;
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
    count += all_is_acknowledged();
    child.meet();
    end.receive();
  }
  end.send();
  return count;
}

// The kernel's timers and the monitor's frames change some rounds either way.
TEST(TcpAck, LeavesWhileTheCallerIsIdle) { EXPECT_GT(acknowledged_early(4), rounds / 2); }

TEST(TcpAck, DoesNotHoldUpAnAnswer) { EXPECT_LT(acknowledged_early(0), rounds / 2); }

// Otherwise Linux would acknowledge every second question, while it is being read.
TEST(TcpAck, FollowsTheAnswerAtOnce) {
  Child child([&](Channel& parent) {
    const End end(parent);
    for (int round = 0; round < rounds; ++round) {
      end.receive();
      end.send();
      parent.meet();
      parent.meet();
    }
  });
  const End end(child);
  int count = 0;
  for (int round = 0; round < rounds; ++round) {
    void* const answer = end.post_receive();
    end.send();
    child.meet();
    count += all_is_acknowledged();
    child.meet();
    end.duplex.in.wait(answer);
  }
  EXPECT_GT(count, rounds * 2 / 3);
}

// Linux has already acknowledged two frames that are read together.
TEST(TcpAck, IsStillHeldBackAfterABurst) {
  Child child([&](Channel& parent) {
    const End end(parent);
    for (int round = 0; round < rounds; ++round) {
      end.send();
      end.send();
      parent.meet();
      parent.meet();
    }
  });
  const End end(child);
  int count = 0;
  for (int round = 0; round < rounds; ++round) {
    child.meet();
    end.receive();
    end.receive();
    count += holds_back_the_next_ack();
    child.meet();
  }
  EXPECT_GT(count, rounds / 2);
}

}  // namespace
}  // namespace weft::test
