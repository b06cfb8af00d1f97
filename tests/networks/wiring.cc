#include "networks/wiring.h"

#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include <set>

#include "host/files.h"
#include "tools/wire/host.h"

namespace weft::test::networks {
namespace {

void run_batch(const char* tool, const std::string& commands) {
  const std::string line = format("{} -batch - <<END\n{}END", tool, commands);
  if (std::system(line.c_str()) != 0) throw Failure("this failed: " + line);
}

std::string attribute(const std::string& interface, const char* name) {
  return read_line(format("/sys/class/net/{}/{}", interface, name));
}

void await_attribute(const std::string& interface, const char* name, const char* value) {
  for (Pacer pacer("an interface to come up"); attribute(interface, name) != value; pacer.idle()) {
    sleep_for(Seconds(0.02));
  }
}

// The queue is deep, so that TCP's recovery from losses has little part in the rate.
std::string shaping(const std::string& interface, const Nic& nic) {
  if (nic.stub()) return {};
  return format("qdisc add dev {} root tbf rate {}mbit burst 32k limit 512k\n", interface,
                nic.megabits);
}

std::string port_of(const Host& host, const Nic& nic) { return host.name + "-" + nic.name; }

bool forwards(const Nic& nic) { return !nic.stub() && !nic.dead; }

void configure(const Host& host) {
  std::string links = "link set lo up\n";
  std::string queues;
  for (const Nic& nic : host.nics) {
    if (nic.stub()) links += format("link set container up master {}\n", nic.name);
    // A veth passes a packet of any size that still awaits segmentation.
    links += format("link set {} up mtu {} gso_max_segs 1\n", nic.name, nic.mtu);
    for (const Address& address : nic.addresses) {
      links += format("address add {}/{} dev {}{}\n", address.text(), address.prefix_bits, nic.name,
                      address.ipv6() ? " nodad" : "");
    }
    queues += shaping(nic.name, nic);
  }
  run_batch("ip", links);
  run_batch("tc", queues);
  for (const Nic& nic : host.nics) await_attribute(nic.name, "operstate", "up");
}

bool delayed(const Host& host, const Nic& nic) { return host.milliseconds > 0 && forwards(nic); }

// A delayed NIC's port leads to a bridge of its own, and from there to the switch through a pair of
// tunnels, PORT-in and PORT-out.
std::unique_ptr<Relay> lay_delays(const Host& host) {
  std::vector<Descriptor> tunnels;
  for (const Nic& nic : host.nics) {
    if (!delayed(host, nic)) continue;
    for (const char* end : {"-in", "-out"}) {
      tunnels.push_back(open_tunnel(port_of(host, nic) + end, Framing::ethernet));
    }
  }
  if (tunnels.empty()) return nullptr;
  const auto to_other_end = [](size_t tunnel, auto) { return Relay::Route{tunnel ^ 1, 0}; };
  return std::make_unique<Relay>(
      std::move(tunnels), to_other_end,
      WireShape{.round_trip = std::chrono::milliseconds(host.milliseconds)});
}

void add_ports(const Host& host, pid_t pid) {
  std::set<std::string> new_segments;
  std::string links;
  std::string queues;
  for (const Nic& nic : host.nics) {
    if (forwards(nic) && attribute(nic.segment, "mtu").empty() &&
        new_segments.insert(nic.segment).second) {
      links += format("link add {} up type bridge mcast_snooping 0\n", nic.segment);
    }
    if (nic.stub()) links += format("link add {} netns {} type bridge\n", nic.name, pid);
    std::string bridge = nic.segment;
    if (delayed(host, nic)) {
      bridge = port_of(host, nic) + "-far";
      links += format(
          "link add {0} up type bridge mcast_snooping 0\n"
          "link set {1}-in up mtu 9000 master {0}\n"
          "link set {1}-out up mtu 9000 master {2}\n",
          bridge, port_of(host, nic), nic.segment);
    }
    links += format("link add {} up mtu {} {} type veth peer name {} netns {}\n",
                    port_of(host, nic), nic.port_mtu, forwards(nic) ? "master " + bridge : "",
                    nic.stub() ? "container" : nic.name, pid);
    queues += shaping(port_of(host, nic), nic);
  }
  run_batch("ip", links);
  run_batch("tc", queues);
}

}  // namespace

void become(const Host& host, bool strict_arp, Channel& parent) {
  if (unshare(CLONE_NEWNET | CLONE_NEWNS | CLONE_NEWUTS) != 0 ||
      mount("sysfs", "/sys", "sysfs", 0, "") != 0 ||
      sethostname(host.name.data(), host.name.size()) != 0) {
    throw Failure("cannot make a host: " + errno_text(errno));
  }
  // A new namespace would inherit these from the machine.
  for (const std::string scope : {"ipv4/conf/all/", "ipv4/conf/default/"}) {
    set_network_option(scope + "rp_filter", 0);
    set_network_option(scope + "arp_ignore", strict_arp ? 1 : 0);
    set_network_option(scope + "arp_announce", strict_arp ? 2 : 0);
  }
  set_network_option("ipv4/ip_forward", 0);
  set_network_option("ipv6/conf/default/accept_dad", 0);
  parent.signal();
  parent.await_signal();
  configure(host);
  parent.signal();
}

std::unique_ptr<Relay> plug_in(const Host& host, Child& child) {
  child.await_signal();
  std::unique_ptr<Relay> delays = lay_delays(host);
  add_ports(host, child.pid());
  child.signal();
  child.await_signal();
  const char* forwarding = "3";
  for (const Nic& nic : host.nics) {
    if (forwards(nic)) await_attribute(port_of(host, nic), "brport/state", forwarding);
  }
  return delays;
}

uint64_t counter(const Child& child, const Nic& nic, const char* name) {
  const std::string path =
      format("/proc/{}/root/sys/class/net/{}/statistics/{}", child.pid(), nic.name, name);
  const auto count = leading_number<uint64_t>(read_line(path));
  if (!count) throw Failure("cannot read " + path);
  return *count;
}

}  // namespace weft::test::networks
