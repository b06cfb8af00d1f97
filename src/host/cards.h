// The fabric NICs that the kernel knows of, whatever libfabric makes of them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace weft {

struct Card {
  std::string name;           // the kernel's, or the bus id if no driver has taken it
  std::string_view provider;  // libfabric's for it: efa, cxi, opx or verbs
  std::string device_file;    // what a process needs in /dev to use it
  bool has_driver = true;
  std::vector<int> active_ports;  // of an RDMA device
};

// An RDMA device whose ports are all down is left out.
std::vector<Card> fabric_cards();
// The names of the InfiniBand and RoCE devices that `fabric_cards` leaves out.
std::vector<std::string> inactive_verbs_cards();

bool kernel_is_at_least(int major, int minor);

}  // namespace weft
