#include "fault/network.h"

#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include <fstream>

namespace weft::test {
namespace {

// Runs shell commands in the network namespace of a process.
void become_a_host(Channel& parent) {
  if (unshare(CLONE_NEWNET | CLONE_NEWNS) != 0 || mount("sysfs", "/sys", "sysfs", 0, "") != 0) {
    throw Failure("cannot make a host: " + errno_text(errno));
  }
  parent.signal();
}

std::string attribute(int interface, const char* name) {
  std::string value;
  std::ifstream(format("/sys/class/net/rail{}/{}", interface, name)) >> value;
  return value;
}

void await_carriers(int rails) {
  for (int rail = 0; rail < rails; ++rail) {
    await("a carrier", [&] { return attribute(rail, "operstate") == "up"; });
  }
}

}  // namespace

void run_on(pid_t host, const std::string& commands) {
  const std::string line = format("nsenter --net --target {} sh -ec '{}'", host, commands);
  if (std::system(line.c_str()) != 0) throw Failure("this failed: " + line);
}

Network::Network(int rails, const Child::Body& far_host, Subnets subnets)
    : rates_(rails, 200),
      settings_{{"NCCL_SOCKET_IFNAME", "rail"}, {"WEFT_RAILS", std::to_string(rails)}},
      switch_([](Channel& parent) {
        become_a_host(parent);
        await_death();
      }),
      peer_([&](Channel& parent) {
        become_a_host(parent);
        parent.await_signal();
        await_carriers(rails);
        far_host(parent);
      }) {
  switch_.await_signal();
  peer_.await_signal();
  run_on(peer_.pid(), "ip link set lo up");
  for (int rail = 0; rail < rails; ++rail) wire(rail, subnets);
  peer_.signal();
  await_carriers(rails);
}

std::string Network::far_interface(int rail) const {
  return format("rail{}", rates_.size() - 1 - rail);
}

void Network::wire(int rail, Subnets subnets) {
  const int subnet = subnets == Subnets::one_for_all ? 0 : rail;
  if (rail == subnet) run_on(switch_.pid(), format("ip link add bridge{} up type bridge", subnet));
  run_on(switch_.pid(), format(R"(ip -batch - <<END
      link add near{0} up master bridge{4} type veth peer name rail{0} netns {1}
      link add far{0} up master bridge{4} type veth peer name {2} netns {3}
END)",
                               rail, getpid(), far_interface(rail), peer_.pid(), subnet));
  const auto add_address = [&](pid_t host, int number, const std::string& interface) {
    std::string address = format("198.18.{}.{}/24", subnet, 10 * (rail - subnet) + number);
    if (subnets == Subnets::link_local_ipv4) address = format("169.254.{}.{}/16", rail, number);
    if (subnets == Subnets::link_local_ipv6) address = format("fe80::{}:{}/64 nodad", rail, number);
    run_on(host, format("ip link set {0} addrgenmode none; ip address add {1} dev {0}", interface,
                        address));
  };
  add_address(getpid(), 1, format("rail{}", rail));
  add_address(peer_.pid(), 2, far_interface(rail));
  mend(rail);
}

void Network::set_queue(const std::string& port, const std::string& discipline) {
  run_on(switch_.pid(), format("tc qdisc replace dev {} root {}", port, discipline));
}

void Network::shape(int rail, int megabits_per_second) {
  rates_[rail] = megabits_per_second;
  const std::string limit = format("tbf rate {}mbit burst 256kb limit 16mb", megabits_per_second);
  for (const char* side : {"near", "far"}) set_queue(format("{}{}", side, rail), limit);
}

void Network::cut(int rail, Cut how) {
  if (how == Cut::near_end_down) run_on(getpid(), format("ip link set rail{} down", rail));
  if (how == Cut::far_end_down) {
    run_on(peer_.pid(), format("ip link set {} down", far_interface(rail)));
  }
  if (how == Cut::black_hole || how == Cut::outbound_lost) {
    set_queue(format("far{}", rail), "pfifo limit 0");
  }
  if (how == Cut::black_hole || how == Cut::inbound_lost) {
    set_queue(format("near{}", rail), "pfifo limit 0");
  }
}

void Network::mend(int rail) {
  run_on(getpid(), format("ip link set rail{} up", rail));
  run_on(peer_.pid(), format("ip link set {} up", far_interface(rail)));
  shape(rail, rates_[rail]);
}

void Network::lose_large_packets(int rail) {
  // A veth passes a packet of any size that still awaits segmentation.
  const char* jumbo = "mtu 9000 gso_max_segs 1";
  run_on(getpid(), format("ip link set rail{} {}", rail, jumbo));
  run_on(peer_.pid(), format("ip link set {} {}", far_interface(rail), jumbo));
  run_on(switch_.pid(), format("ip link set near{} mtu 9000", rail));
}

void Network::reject_connections(const std::string& answer) {
  run_on(peer_.pid(), format(R"(nft -f - <<END
      add table inet wall
      add chain inet wall in {{ type filter hook input priority 0; }}
      add rule inet wall in tcp flags & (syn | ack) == syn reject with {}
END)",
                             answer));
}

void Network::translate_source(int rail) {
  run_on(getpid(), format(R"(ip address add 198.18.{0}.99/24 dev rail{0}; nft -f - <<END
      add table ip translation
      add chain ip translation out {{ type nat hook postrouting priority 100; }}
      add rule ip translation out oifname rail{0} snat to 198.18.{0}.99
END)",
                          rail));
}

uint64_t Network::bytes_sent_on(int rail) {
  return std::stoull(attribute(rail, "statistics/tx_bytes"));
}

uint64_t Network::bytes_received_on(int rail) {
  return std::stoull(attribute(rail, "statistics/rx_bytes"));
}

}  // namespace weft::test
