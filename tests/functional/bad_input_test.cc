// Each mistake gives a result code and one log line that names the cause.
#include <netinet/in.h>

#include <cstring>

#include "support/child.h"

namespace weft::test {
namespace {

class BadInput : public testing::Test {
 protected:
  void expect_error(Status expected, const std::vector<std::string>& words,
                    const std::function<void()>& mistake) {
    log_.clear();
    EXPECT_EQ(status_of(mistake), expected);
    EXPECT_TRUE(warned_once(log_, words));
  }

  LogCapture log_;
};

TEST_F(BadInput, ABlankHandle) {
  const Plugin plugin;
  expect_error(Status::invalid_argument, {"handle"}, [&] { connect(plugin, NetHandle{}); });
  carry(Duplex(plugin));
}

// Each rank picks its transport alone, so the handle may be Socket's: an address comes first.
TEST_F(BadInput, AnotherTransportsHandle) {
  const Plugin plugin;
  NetHandle handle;
  fill(handle, 1);
  const sockaddr_in address{AF_INET, htons(1), {htonl(INADDR_LOOPBACK)}};
  std::memcpy(handle.data(), &address, sizeof address);
  expect_error(Status::invalid_argument, {"handle"}, [&] { connect(plugin, handle); });
}

TEST_F(BadInput, APeerOnAnotherProvider) {
  Child peer([](Channel& parent) {
    parent.await_signal();
    const Environment settings{{"FI_PROVIDER", "tcp"}};
    const Plugin plugin;
    const Listener listener(plugin);
    parent.tell(listener.handle());
    parent.await_signal();
  });
  const Environment settings{{"FI_PROVIDER", "shm"}};
  if (status_of([] { const Plugin trial; }) != Status::success) {
    peer.kill();
    GTEST_SKIP() << "needs a libfabric with the shm provider";
  }
  peer.signal();
  const Plugin plugin;
  expect_error(Status::invalid_usage, {"shm", "tcp"}, [&] { connect_to(peer, plugin); });
  peer.signal();
}

TEST_F(BadInput, ADeviceOutOfRange) {
  keep_libfabric_loaded();
  for (int version = abi::oldest_net; version <= abi::newest_net; ++version) {
    const Plugin plugin(version);
    const Listener listener(plugin);
    for (const int device : {-1, plugin.devices(), INT32_MAX}) {
      const std::vector<std::string> words{"evice", std::to_string(device)};
      expect_error(Status::invalid_argument, words, [&] { plugin.properties(device); });
      expect_error(Status::invalid_argument, words, [&] { const Listener other(plugin, device); });
      expect_error(Status::invalid_argument, words,
                   [&] { connect(plugin, listener.handle(), device); });
    }
  }
}

TEST_F(BadInput, AGroupOfNoBuffersOrTooMany) {
  const Plugin plugin;
  const Duplex duplex(plugin);
  const Buffer buffer(duplex.in, 64);
  for (const size_t count : {0, 9}) {
    const std::vector<NetBuffer> group(count, buffer.whole());
    expect_error(Status::invalid_argument, {std::to_string(count)},
                 [&] { duplex.in.try_receive(group); });
  }
}

TEST_F(BadInput, AKindOfMemoryThatWasNotOffered) {
  const Plugin plugin;
  const Duplex duplex(plugin);
  const Memory memory(4 * KiB);
  void* region = nullptr;
  EXPECT_NE(
      plugin.table().reg_mr(duplex.in.get(), memory.bytes().data(), 4 * KiB, abi::ptr_cuda, region),
      Status::success);
  EXPECT_TRUE(warned_once(log_, {"memory"}));
  carry(duplex);
}

TEST_F(BadInput, NoUsableProvider) {
  const Environment settings{{"FI_PROVIDER", "nonesuch"}};
  for (const int version : {abi::oldest_net, 10, abi::newest_net}) {
    expect_error(Status::system_error, {"provider", "nonesuch"}, [&] { Plugin{version}; });
  }
}

TEST_F(BadInput, NoUsableInterface) {
  {
    const Environment settings{{"NCCL_SOCKET_IFNAME", "=nonesuch"}};
    expect_error(Status::system_error, {"NCCL_SOCKET_IFNAME", "nonesuch"}, [] { Plugin{}; });
  }
  const Plugin plugin;
  carry(Duplex(plugin));
}

TEST_F(BadInput, CleanUpAcceptsNull) {
  keep_libfabric_loaded();
  for (int version = abi::oldest_net; version <= abi::newest_net; ++version) {
    const Plugin plugin(version);
    const Duplex duplex(plugin);
    const NetTable& table = plugin.table();
    EXPECT_EQ(table.dereg_mr(nullptr, nullptr), Status::success);
    EXPECT_EQ(table.dereg_mr(duplex.in.get(), nullptr), Status::success);
    EXPECT_EQ(table.close_send(nullptr), Status::success);
    EXPECT_EQ(table.close_recv(nullptr), Status::success);
    EXPECT_EQ(table.close_listen(nullptr), Status::success);
    EXPECT_EQ(table.finalize(NetContext{}), Status::success);
    carry(duplex);
  }
}

struct Overrun {
  const char* carrier;
  size_t size;
  size_t room;
};

class OversizedSend : public BadInput, public testing::WithParamInterface<Overrun> {};

TEST_P(OversizedSend, FailsItsConnectionAloneAndWritesNothingPastTheBuffer) {
  const Overrun overrun = GetParam();
  const Environment settings{{"WEFT_CARRIER", overrun.carrier}};
  Child sender([&](Channel& parent) {
    const Plugin plugin;
    const Comm bystander = connect_to(parent, plugin);
    const Comm comm = connect_to(parent, plugin);
    // A small send may be done before its receive is known.
    const Status status = status_of([&] { carry(comm, Plan::of({overrun.size})); });
    EXPECT_TRUE(status == Status::invalid_usage ||
                (status == Status::success && overrun.size <= 16 * KiB))
        << status;
    carry(bystander);
  });
  const Plugin plugin;
  const Comm bystander = accept_from(sender, plugin);
  const Comm comm = accept_from(sender, plugin);
  const Buffer buffer(comm, 2 * overrun.size);
  expect_error(Status::invalid_usage, {std::to_string(overrun.size), std::to_string(overrun.room)},
               [&] { comm.wait(comm.receive(buffer.first(overrun.room))); });
  carry(bystander);
  verify_blank(buffer.bytes().subspan(overrun.room), "the memory after the receive");
}

INSTANTIATE_TEST_SUITE_P(, OversizedSend,
                         testing::Values(Overrun{"write", 1, 0}, Overrun{"write", 101, 100},
                                         Overrun{"write", MiB, 8}, Overrun{"write", MiB + 1, MiB},
                                         Overrun{"tagged", 101, 100},
                                         Overrun{"tagged", MiB + 1, MiB}),
                         [](const auto& sizes) {
                           return format("{}_{}_into_{}", sizes.param.carrier, sizes.param.size,
                                         sizes.param.room);
                         });

}  // namespace
}  // namespace weft::test
