// The parts of src/host, src/platform and src/fabric that no other suite reaches in all their
// cases.
#include <arpa/inet.h>
#include <fcntl.h>
#include <gtest/gtest.h>
#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <list>
#include <thread>

#include "base/pages.h"
#include "base/settings_values.h"
#include "fabric/discovery.h"
#include "host/cpus.h"
#include "host/descriptor.h"
#include "host/environment.h"
#include "host/files.h"
#include "host/interfaces.h"
#include "host/limits.h"
#include "host/presence.h"
#include "host/sysfs.h"
#include "platform/grouping.h"
#include "platform/nccl_values.h"
#include "support/plugin.h"

namespace weft::test {
namespace {

IpAddress address(const std::string& text) {
  IpAddress result;
  const std::string full = text.find(':') == text.npos ? "::ffff:" + text : text;
  EXPECT_EQ(inet_pton(AF_INET6, full.c_str(), result.bytes.data()), 1);
  return result;
}

TEST(IpAddress, SurvivesTheTripThroughASockaddr) {
  for (const auto& [text, size] : {std::pair{"192.0.2.7", sizeof(sockaddr_in)},
                                   std::pair{"2001:db8::7", sizeof(sockaddr_in6)}}) {
    sockaddr_storage storage;
    EXPECT_EQ(address(text).to_sockaddr(80, storage), size);
    EXPECT_EQ(reinterpret_cast<sockaddr_in&>(storage).sin_port, htons(80));
    EXPECT_EQ(IpAddress::from(reinterpret_cast<sockaddr&>(storage)), address(text));
    EXPECT_EQ(address(text).text(), text);
  }
  EXPECT_FALSE(IpAddress::from(sockaddr{.sa_family = AF_UNIX}));
}

TEST(IpAddress, PrefixesEndAtAnyBit) {
  EXPECT_TRUE(address("10.0.0.1").shares_prefix(address("10.0.1.1"), 96 + 23));
  EXPECT_FALSE(address("10.0.0.1").shares_prefix(address("10.0.1.1"), 96 + 24));
  EXPECT_TRUE(address("10.0.0.1").shares_prefix(address("10.0.0.1"), 128));
}

std::string interfaces_under(const char* filter, const char* family = "", const char* root = "") {
  const Environment environment{
      {"NCCL_SOCKET_IFNAME", filter}, {"NCCL_SOCKET_FAMILY", family}, {"NCCL_COMM_ID", root}};
  std::string text;
  for (const Interface& it : usable_interfaces()) {
    text += format("{}={}/{} ", it.name, it.address.text(), it.prefix_bits);
  }
  return text;
}

void add_interface(const std::string& name, const std::string& cidr) {
  const std::string command = format(
      "PATH=$PATH:/usr/sbin:/sbin; ip link add far{0} type veth peer name {0} && "
      "ip link set {0} addrgenmode none && ip link set far{0} addrgenmode none && "
      "ip address add {1} dev {0} && ip link set far{0} up && ip link set {0} up",
      name, cidr);
  ASSERT_EQ(std::system(command.c_str()), 0);
  await("the link", [&] { return !interfaces_under(("=" + name).c_str()).empty(); });
}

TEST(Interfaces, AreChosenAsNcclChoosesThem) {
  if (from_environment("TEST_ISOLATED", 0) == 0) GTEST_SKIP() << "needs a network namespace";
  EXPECT_EQ(interfaces_under(""), "lo=127.0.0.1/104 ");
  add_interface("docker0", "10.9.0.1/16");
  EXPECT_EQ(interfaces_under(""), "docker0=10.9.0.1/112 ");
  add_interface("eth1", "10.1.0.1/24");
  add_interface("eth10", "10.2.0.1/24");
  EXPECT_EQ(interfaces_under(""), "eth1=10.1.0.1/120 eth10=10.2.0.1/120 ");
  EXPECT_EQ(interfaces_under("", "", "10.2.0.9:4000"), "eth10=10.2.0.1/120 ");
  EXPECT_EQ(interfaces_under("eth1"), "eth1=10.1.0.1/120 eth10=10.2.0.1/120 ");
  EXPECT_EQ(interfaces_under("=eth1"), "eth1=10.1.0.1/120 ");
  EXPECT_EQ(interfaces_under("^eth,docker"), "lo=127.0.0.1/104 ");
  EXPECT_EQ(interfaces_under("eth", "AF_INET6"), "");
  EXPECT_EQ(interfaces_under("wlan"), "");
  add_interface("eth2", "fe80::1/64 nodad");
  EXPECT_EQ(interfaces_under(""), "eth1=10.1.0.1/120 eth10=10.2.0.1/120 ");
  EXPECT_EQ(interfaces_under("eth", "AF_INET6"), "eth2=fe80::1/64 ");
  add_interface("ib0", "10.3.0.1/24");
  EXPECT_EQ(interfaces_under(""), "ib0=10.3.0.1/120 ");
  EXPECT_EQ(place_of_nic("ib0").megabits_per_second, 10'000U);  // what a veth claims
}

TEST(Interfaces, NeverGiveAnAddressThatCannotBeBound) {
  if (from_environment("TEST_ISOLATED", 0) == 0) GTEST_SKIP() << "needs a network namespace";
  const auto add_address = [](const char* address, const char* name) {
    const auto command =
        format("PATH=$PATH:/usr/sbin:/sbin; ip address add {} dev {}", address, name);
    ASSERT_EQ(std::system(command.c_str()), 0);
  };
  // The kernel lists the newest address first, and that is tentative for a second at least.
  add_interface("six0", "fe80::1/64 nodad");
  add_address("fe80::2/64", "six0");
  EXPECT_EQ(interfaces_under("=six0"), "six0=fe80::1/64 ");

  // An address that outranks the others is waited for, and is dropped if it is a duplicate.
  add_interface("six1", "fe80::1/64 nodad");
  add_address("fd00::1/64 nodad", "farsix1");
  add_address("fd00::1/64", "six1");
  EXPECT_EQ(interfaces_under("=six1"), "six1=fe80::1/64 ");
  add_address("fd00::2/64", "six1");
  EXPECT_EQ(interfaces_under("=six1"), "six1=fd00::2/64 ");
  sockaddr_storage place;
  const socklen_t size = address("fd00::2").to_sockaddr(0, place);
  const Descriptor listener(socket(AF_INET6, SOCK_STREAM, 0), "open a socket");
  EXPECT_EQ(bind(listener.get(), reinterpret_cast<sockaddr*>(&place), size), 0);
}

TEST(Sysfs, BusIdsHaveOneSpelling) {
  EXPECT_EQ(parse_bus_id("00000000:A0:1D.0"), "0000:a0:1d.0");
  EXPECT_EQ(parse_bus_id("10000:1:2.7"), "10000:01:02.7");
  for (const char* bad : {"", "pci0000:00", "0000:10:20.0", "0000:10:1c.8", "0000:100:1c.0",
                          "0000.10.1c:0", "0000:10:1c.0 ", "0000::1c.0"}) {
    EXPECT_FALSE(parse_bus_id(bad)) << bad;
  }
}

TEST(Sysfs, WhatIsNotOnPciHasNoPlace) {
  for (const char* name : {"lo", "no-such-nic"}) {
    const NicPlace place = place_of_nic(name);
    EXPECT_EQ(place.pci_path + place.bus_id, "");
    EXPECT_EQ(place.numa_node, -1);
    EXPECT_EQ(place.megabits_per_second, 0U);
  }
}

TEST(Sysfs, APciDeviceIsFoundByItsBusId) {
  const std::vector<std::string> bus_ids = list_directory("/sys/bus/pci/devices");
  if (bus_ids.empty()) GTEST_SKIP() << "this machine shows no PCI bus";
  EXPECT_TRUE(place_of_pci_device(bus_ids.back()).pci_path.ends_with("/" + bus_ids.back()));
}

TEST(Grouping, PortsOfOneFunctionStayApartUnlessAGpuJoinsThem) {
  Topology topology;
  topology.include(PciDevice::Kind::nic, "0000:03:00.0");
  const std::vector<std::string> ports(2, "0000:03:00.0");
  EXPECT_EQ(group_nics(topology, ports).size(), 2U);
  topology.include(PciDevice::Kind::gpu, "0000:04:00.0");
  for (auto& [bus_id, device] : topology.devices) device.switches = {"0000:01:00.0"};
  EXPECT_EQ(group_nics(topology, ports).at(0).members, (std::vector<size_t>{0, 1}));
}

TEST(Cpus, TheBudgetFollowsTheThreadsMask) {
  const CpuBudget whole = cpu_budget();
  EXPECT_TRUE(whole.quota >= 1 && whole.quota <= whole.online);
  std::thread([&] {
    stay_on_node(0, whole.allowed + 1);  // too few there, so nothing changes
    stay_on_node(-1, 1);
    stay_on_node(1000, 1);
    EXPECT_EQ(cpu_budget().mask_id, whole.mask_id);
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(cpu_budget().allowed, 1U);
    EXPECT_EQ(cpu_budget().mask_id == whole.mask_id, whole.allowed == 1);
  }).join();
}

TEST(Cpus, AQuotaIsRoundedDownToWholeCpus) {
  if (from_environment("TEST_ISOLATED", 0) == 0) GTEST_SKIP() << "needs a mount namespace";
  const auto quota_under = [](const std::string& version_2, const std::string& version_1) {
    const std::string command = format(
        "mount -t tmpfs tmpfs /sys/fs/cgroup && cd /sys/fs/cgroup && echo {} 100000 >cpu.max && "
        "mkdir cpu && ln -s cpu cpu,cpuacct && echo {} >cpu/cpu.cfs_quota_us && "
        "echo 100000 >cpu/cpu.cfs_period_us",
        version_2, version_1);
    EXPECT_EQ(std::system(command.c_str()), 0);
    return cpu_budget().quota;
  };
  EXPECT_EQ(quota_under("max", "-1"), cpu_budget().online);
  EXPECT_EQ(quota_under("190000", "190000"), 1U);
  EXPECT_EQ(quota_under("50000", "50000"), 1U);
}

// The policy of the pages at `address`, or of this thread for null. -1 if the kernel will not say.
int memory_policy(void* address) {
  int policy = -1;
  syscall(SYS_get_mempolicy, &policy, nullptr, 0, address, address != nullptr ? MPOL_F_ADDR : 0);
  return policy;
}

TEST(Cpus, MemoryFollowsTheNode) {
  if (memory_policy(nullptr) != MPOL_DEFAULT)
    GTEST_SKIP() << "this kernel sets no memory policies for us";
  const Pages pages(MiB);
  place_on_node(pages.data(), pages.size(), -1);
  EXPECT_EQ(memory_policy(pages.data()), MPOL_DEFAULT);
  unsigned node = 0;
  getcpu(nullptr, &node);
  place_on_node(pages.data(), pages.size(), static_cast<int>(node));
  EXPECT_EQ(memory_policy(pages.data()), MPOL_PREFERRED);
  std::thread([&] {
    stay_on_node(static_cast<int>(node), 1);
    EXPECT_EQ(memory_policy(nullptr), MPOL_PREFERRED);
  }).join();
  EXPECT_EQ(memory_policy(nullptr), MPOL_DEFAULT);
}

TEST(Limits, DescriptorsAreDescribedWhenNoneIsLeft) {
  rlimit before{};
  getrlimit(RLIMIT_NOFILE, &before);
  const rlimit low{32, before.rlim_max};
  setrlimit(RLIMIT_NOFILE, &low);
  std::vector<int> hoard;
  for (int file = 0; (file = open("/dev/null", O_RDONLY)) >= 0;) hoard.push_back(file);
  const std::string text = describe_limit(Resource::descriptors);
  for (const int file : hoard) close(file);
  setrlimit(RLIMIT_NOFILE, &before);
  EXPECT_NE(text.find("is 32, with 32 in use"), text.npos) << text;
}

TEST(Presence, AListenerIsListedOnceWhileItLives) {
  const std::string name = presence_name();
  EXPECT_NE(name, presence_name());
  sockaddr_un where{.sun_family = AF_UNIX};
  name.copy(where.sun_path + 1, sizeof where.sun_path - 1);
  const socklen_t size = offsetof(sockaddr_un, sun_path) + 1 + name.size();
  const int listener = socket(AF_UNIX, SOCK_STREAM, 0);
  const int caller = socket(AF_UNIX, SOCK_STREAM, 0);
  ASSERT_EQ(bind(listener, reinterpret_cast<sockaddr*>(&where), size), 0);
  ASSERT_EQ(listen(listener, 1), 0);
  ASSERT_EQ(::connect(caller, reinterpret_cast<sockaddr*>(&where), size), 0);
  const auto ours = [&](const Presence& it) {
    return it.socket_name == name && it.pid == getpid() && it.uid == geteuid() &&
           it.mask_id == cpu_budget().mask_id;
  };
  EXPECT_EQ(std::ranges::count_if(list_presences(), ours), 1);
  close(listener);
  EXPECT_EQ(std::ranges::count_if(list_presences(), ours), 0);
  close(caller);
}

TEST(Variables, OnlyTheExpectedValueIsReplaced) {
  EXPECT_TRUE(exchange_variable("TEST_ONE", "", "first"));
  EXPECT_FALSE(exchange_variable("TEST_ONE", "", "second"));
  EXPECT_TRUE(exchange_variable("TEST_ONE", "first", "third"));
  setenv("TEST_TWO", "by libc", 1);
  EXPECT_EQ(variable("TEST_ONE"), "third");
  EXPECT_EQ(variable("TEST_TWO"), "by libc");
}

TEST(Variables, WritersLoseNothingAndReadersSurvive) {
  constexpr int count = 200;
  std::atomic<int> writing = 2;
  const auto write = [&](char writer) {
    for (int i = 0; i < count; ++i) exchange_variable(format("TEST_{}{}", writer, i), "", "set");
    --writing;
  };
  exchange_variable("TEST_STEADY", "", "steady");
  {
    const std::jthread one(write, 'A');
    const std::jthread other(write, 'B');
    for (; writing > 0; std::this_thread::yield()) ASSERT_EQ(variable("TEST_STEADY"), "steady");
  }
  for (int i = 0; i < count; ++i) {
    for (const char writer : {'A', 'B'}) {
      EXPECT_EQ(variable(format("TEST_{}{}", writer, i).c_str()), "set");
    }
  }
}

// What the GPUDirect trial does, but to host memory, so that real providers can run it.
TEST(Loopback, MovesBytesOnEachCarrierAndReadsThemBack) {
  Trials trials;
  const Nic nic = discover_nics({}, false, trials).front();
  const Pages memory(64 * KiB);
  const std::string_view end(reinterpret_cast<char*>(memory.data()) + 60 * KiB, 4 * KiB);
  for (const bool write : {true, false}) {
    if (!(write ? nic.can.write : nic.can.tagged)) continue;
    const std::string bytes(Trial::Loopback::size, write ? 'w' : 't');
    Trial::Loopback loopback(*trials.at(nic.name), {memory.data(), memory.size()});
    write ? loopback.write(bytes) : loopback.send_tagged(bytes);
    EXPECT_EQ(end, bytes);
    EXPECT_EQ(loopback.read(), bytes);
    const std::string copied(Trial::Loopback::size, 'c');
    loopback.copy(copied);
    EXPECT_EQ(end, copied);
  }
  EXPECT_NE(end.front(), 0);
}

// On a host where NCCL may use LL128 by itself, unless told otherwise.
std::string values_with(const char* name, const std::string& value, bool ll128 = true) {
  const Environment given{{name, value}};
  return nccl_values({.default_has_ll128 = ll128});
}

struct Pair {
  const char* name;
  const char* one;
  const char* other;
};

TEST(NcclValues, EqualMeaningsAreSpeltAlike) {
  for (const auto& [name, one, other] : std::initializer_list<Pair>{
           {"NCCL_PROTO", "simple", "Simple"},
           {"NCCL_PROTO", "^LL128", "Simple,LL"},
           {"NCCL_PROTO", "LL;allreduce:ll", "^ll128,simple"},
           {"NCCL_PROTO", "reduce:LL;allgather:LL", "AllGather:LL;Reduce:LL"},
           {"NCCL_ALGO", "", "ring,tree,collnetdirect,collnetchain,nvls,nvlstree,pat"},
           {"NCCL_ALGO", "Ring,Tree", "tree,ring"},
           {"NCCL_BUFFSIZE", "", "4194304"},
           {"NCCL_BUFFSIZE", "-2", "0x400000"},
           {"NCCL_LL_BUFFSIZE", "", "524288"},
           {"NCCL_LL128_BUFFSIZE", "", "4915200"},
           {"NCCL_P2P_NET_CHUNKSIZE", "", "131072"},
           {"NCCL_P2P_NET_CHUNKSIZE", "524288", "1048576"},  // more than the buffer has room for
           {"NCCL_NVLS_CHUNKSIZE", "", "131072"},
           {"NCCL_ALLOC_P2P_NET_LL_BUFFERS", "", "true"},  // which NCCL reads as 0
           {"NCCL_P2P_LL_THRESHOLD", "", "1"},             // there are no buffers for LL
           {"NCCL_NET_SHARED_BUFFERS", "1", "-2"},
           {"NCCL_SYM_GIN_KERNELS_ENABLE", "", "2"},
           {"NCCL_RMA_DISABLE", "", "0"}}) {
    EXPECT_EQ(values_with(name, one), values_with(name, other)) << name << "=" << other;
  }
  EXPECT_EQ(values_with("NCCL_PROTO", "", false), values_with("NCCL_PROTO", "^LL128"));
}

TEST(NcclValues, OtherMeaningsDiffer) {
  for (const auto& [name, one, other] :
       std::initializer_list<Pair>{{"NCCL_PROTO", "", "Simple"},
                                   {"NCCL_PROTO", "", "^LL128"},
                                   {"NCCL_PROTO", "", "LL,LL128,Simple"},  // which forces LL128 on
                                   {"NCCL_PROTO", "Simple", "allreduce:Simple"},
                                   {"NCCL_PROTO", "reduce:LL", "allreduce:LL"},
                                   {"NCCL_ALGO", "", "^NVLS"},
                                   {"NCCL_ALGO", "Ring,Future", "Ring,Other"},
                                   {"NCCL_BUFFSIZE", "8388608", "8M"},  // which NCCL reads as 8
                                   {"NCCL_LL_BUFFSIZE", "", "1048576"},
                                   {"NCCL_LL128_BUFFSIZE", "", "1048576"},
                                   {"NCCL_P2P_NET_CHUNKSIZE", "", "524288"},
                                   {"NCCL_CHUNK_SIZE", "", "65536"},
                                   {"NCCL_NVLS_CHUNKSIZE", "", "524288"},
                                   {"NCCL_NVLSTREE_MAX_CHUNKSIZE", "", "524288"},
                                   {"NCCL_ALLOC_P2P_NET_LL_BUFFERS", "", "1"},
                                   {"NCCL_NET_SHARED_BUFFERS", "", "0"},
                                   {"NCCL_SYM_GIN_KERNELS_ENABLE", "", "0"},
                                   {"NCCL_TUNER_PLUGIN", "", "none"},
                                   {"NCCL_THREAD_THRESHOLDS", "", "8 8 64 8 8 64"},
                                   {"NCCL_NTHREADS", "", "256"},
                                   {"NCCL_NET_OVERHEAD", "", "1000"},
                                   {"NCCL_PAT_ENABLE", "", "0"},
                                   {"NCCL_RMA_DISABLE", "", "1"}}) {
    EXPECT_NE(values_with(name, one), values_with(name, other)) << name << "=" << other;
  }
  EXPECT_NE(nccl_values({.latency = 35}), nccl_values({.latency = 75}));
  const Environment with_ll{{"NCCL_NET_SHARED_BUFFERS", "0"}};
  EXPECT_NE(values_with("NCCL_P2P_LL_THRESHOLD", ""), values_with("NCCL_P2P_LL_THRESHOLD", "1"));
}

TEST(NcclValues, KeepTheirNamesAndSizeWhateverTheUserTypes) {
  const auto names = [](const std::string& values) {
    std::vector<std::string> lines = fields(values, "\n");
    for (std::string& line : lines) std::erase(line.erase(line.find('=')), '~');
    return lines;
  };
  const std::vector<std::string> usual = names(nccl_values({}));
  const std::string lists =
      "^CollNetDirect,CollNetChain,NVLSTree;allreduce:CollNetDirect,CollNetChain,NVLSTree;"
      "broadcast:^CollNetDirect,CollNetChain,NVLS;reduce:^CollNetDirect,CollNetChain,Tree;"
      "reducescatter:^CollNetDirect,CollNetChain,Ring";
  for (const std::string& text : {lists, std::string(5000, 'x'), std::string("a\nB=1\n\xff")}) {
    std::list<Environment> given;
    for (const std::string& name : usual) {
      const bool is_list =
          is_one_of(name, "NCCL_PROTO,NCCL_ALGO,NCCL_TUNER_PLUGIN,NCCL_THREAD_THRESHOLDS");
      given.emplace_back(std::initializer_list<std::pair<std::string, std::string>>{
          {name, is_list ? text : "-9223372036854775807"}});
    }
    const std::string values = nccl_values({.latency = 1e6});
    EXPECT_EQ(names(values), usual);
    EXPECT_LT(values.size(), 2048U);
  }
}

}  // namespace
}  // namespace weft::test
