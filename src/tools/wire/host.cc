#include "tools/wire/host.h"

#include <fcntl.h>
#include <linux/ethtool.h>
#include <linux/if_tun.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/socket.h>

#include <array>
#include <cstring>

#include "host/files.h"

namespace weft {
namespace {

// Packets that an interface holds for the relay: more than TCP has outstanding.
constexpr int queue_length = 16384;

void write_file(const std::string& path, std::string_view text) {
  const Descriptor file(open(path.c_str(), O_WRONLY | O_CLOEXEC), "open " + path);
  if (write(file.get(), text.data(), text.size()) < 0) throw_errno("write " + path);
}

ifreq request_for(const std::string& interface) {
  ifreq request{};
  interface.copy(request.ifr_name, IFNAMSIZ - 1);
  return request;
}

void configure(unsigned long setting, ifreq request) {
  const Descriptor control(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "open a socket");
  if (ioctl(control.get(), setting, &request) != 0) {
    throw_errno(format("configure the interface {}", request.ifr_name));
  }
}

template <class Value>
struct Attribute {
  Attribute(unsigned short type, Value content) : header{sizeof *this, type}, value(content) {}

  rtattr header;
  Value value;
};

// False, with errno set, if the kernel refuses.
template <class Request>
bool ask_kernel(const Request& request) {
  const Descriptor kernel(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE),
                          "open a routing socket");
  struct {
    nlmsghdr header;
    int error;
  } reply{};
  if (send(kernel.get(), &request, sizeof request, 0) < 0 ||
      recv(kernel.get(), &reply, sizeof reply, 0) < 0) {
    return false;
  }
  errno = -reply.error;
  return reply.error == 0;
}

}  // namespace

void gain_namespace_rights() {
  const uid_t user = geteuid();
  const gid_t group = getegid();
  if (user == 0) return;
  if (unshare(CLONE_NEWUSER) != 0)
    throw_errno("make a user namespace, which a wire needs without root");
  write_file("/proc/self/setgroups", "deny");
  write_file("/proc/self/uid_map", format("0 {} 1", user));
  write_file("/proc/self/gid_map", format("0 {} 1", group));
}

Descriptor open_tunnel(const std::string& interface, Framing framing) {
  Descriptor tunnel(open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC), "open /dev/net/tun");
  ifreq request = request_for(interface);
  request.ifr_flags = (framing == Framing::ip ? IFF_TUN : IFF_TAP) | IFF_NO_PI | IFF_VNET_HDR;
  // With these offloads a packet holds up to 64 KiB, and nobody computes its checksum.
  if (ioctl(tunnel.get(), TUNSETIFF, &request) != 0 ||
      ioctl(tunnel.get(), TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4) != 0) {
    throw_errno("make the interface " + interface);
  }
  return tunnel;
}

void set_address(const std::string& interface, in_addr address, int prefix_bits) {
  const auto set = [&](unsigned long setting, in_addr value) {
    ifreq request = request_for(interface);
    const sockaddr_in whole{.sin_family = AF_INET, .sin_addr = value};
    std::memcpy(&request.ifr_addr, &whole, sizeof whole);
    configure(setting, request);
  };
  set(SIOCSIFADDR, address);
  set(SIOCSIFNETMASK, {htonl(~0U << (32 - prefix_bits))});
}

void set_link(const std::string& interface, int mtu, size_t megabits) {
  // The ioctl for the queue's length is not open to a user namespace.
  const struct {
    nlmsghdr header;
    ifinfomsg device;
    Attribute<int> mtu, queue;
  } sizes{{.nlmsg_len = sizeof sizes,
           .nlmsg_type = RTM_SETLINK,
           .nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK},
          {.ifi_index = static_cast<int>(if_nametoindex(interface.c_str()))},
          {IFLA_MTU, mtu},
          {IFLA_TXQLEN, queue_length}};
  if (!ask_kernel(sizes)) throw_errno("configure the interface " + interface);

  ifreq request = request_for(interface);
  ethtool_cmd link{.cmd = ETHTOOL_GSET};
  request.ifr_data = reinterpret_cast<char*>(&link);
  configure(SIOCETHTOOL, request);
  link.cmd = ETHTOOL_SSET;
  ethtool_cmd_speed_set(&link, megabits);
  configure(SIOCETHTOOL, request);
}

void bring_up(const std::string& interface) {
  ifreq request = request_for(interface);
  request.ifr_flags = IFF_UP;
  configure(SIOCSIFFLAGS, request);
}

// It is a property of the subnet's route, as with `ip route ... congctl`. A namespace's default
// could only be one of the algorithms that the machine offers to ordinary users.
void set_congestion_control(const std::string& interface, in_addr subnet, int prefix_bits,
                            const std::string& name) {
  using Name = std::array<char, 16>;
  Name padded{};
  name.copy(padded.data(), padded.size() - 1);
  const struct {
    nlmsghdr header;
    rtmsg route;
    Attribute<in_addr> destination;
    Attribute<unsigned> device;
    Attribute<Attribute<Name>> metrics;
  } request{{.nlmsg_len = sizeof request,
             .nlmsg_type = RTM_NEWROUTE,
             .nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | NLM_F_CREATE | NLM_F_REPLACE},
            {.rtm_family = AF_INET,
             .rtm_dst_len = static_cast<unsigned char>(prefix_bits),
             .rtm_table = RT_TABLE_MAIN,
             .rtm_protocol = RTPROT_STATIC,
             .rtm_scope = RT_SCOPE_LINK,
             .rtm_type = RTN_UNICAST},
            {RTA_DST, subnet},
            {RTA_OIF, if_nametoindex(interface.c_str())},
            {RTA_METRICS, {RTAX_CC_ALGO, padded}}};
  const bool fits = name == padded.data();
  if (fits && ask_kernel(request)) return;
  if (fits && errno != EINVAL) throw_errno("set the wire's route");
  throw Error(Status::invalid_argument, "this kernel has no congestion control '{}'; it has {}",
              printable(name), read_line("/proc/sys/net/ipv4/tcp_available_congestion_control"));
}

void set_network_option(const std::string& name, int value) {
  write_file("/proc/sys/net/" + name, std::to_string(value));
}

// The mounts become private first, or the new one would show in the machine's own namespace.
void mount_own_sysfs() {
  if (unshare(CLONE_NEWNS) != 0 || mount("", "/", "", MS_REC | MS_PRIVATE, nullptr) != 0 ||
      mount("sysfs", "/sys", "sysfs", 0, nullptr) != 0) {
    throw_errno("mount a host's own /sys");
  }
}

std::vector<int> allowed_cpus() {
  cpu_set_t set;
  if (sched_getaffinity(0, sizeof set, &set) != 0) throw_errno("read the CPU affinity");
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &set)) cpus.push_back(cpu);
  }
  return cpus;
}

void keep_to_cpus(const std::vector<int>& cpus) {
  cpu_set_t set{};
  for (const int cpu : cpus) CPU_SET(cpu, &set);
  if (sched_setaffinity(0, sizeof set, &set) != 0) throw_errno("set the CPU affinity");
}

}  // namespace weft
