// Sets up the calling thread's network namespace and CPUs by system calls alone, since a machine
// that is being measured may lack `ip` and `tc`. Everything here throws if it fails.
#pragma once

#include <netinet/in.h>

#include <string>
#include <vector>

#include "host/descriptor.h"

namespace weft {

// What precedes each packet that is read from a tunnel or written to one: a virtio_net_hdr.
inline constexpr size_t tunnel_header_size = 10;

// Lets a user who is not root make namespaces, as root of a user namespace. The process must have
// no other thread.
void gain_namespace_rights();

enum class Framing { ip, ethernet };

// Makes an interface whose packets are read from, and written to, the result. The interface lasts
// as long as the descriptor.
Descriptor open_tunnel(const std::string& interface, Framing framing = Framing::ip);
void set_address(const std::string& interface, in_addr address, int prefix_bits);
// The speed is only what the interface reports.
void set_link(const std::string& interface, int mtu, size_t megabits);
void bring_up(const std::string& interface);
// For every connection to the subnet.
void set_congestion_control(const std::string& interface, in_addr subnet, int prefix_bits,
                            const std::string& name);
// `name` is a path below /proc/sys/net.
void set_network_option(const std::string& name, int value);

// Gives the thread a /sys that shows the interfaces of its network namespace.
void mount_own_sysfs();

std::vector<int> allowed_cpus();
// Threads that this one starts later inherit the CPUs.
void keep_to_cpus(const std::vector<int>& cpus);

}  // namespace weft
