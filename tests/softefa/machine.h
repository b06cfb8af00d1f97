// The NICs that the device plays, as the SOFTEFA_* variables choose them.
#pragma once

#include <cstdint>
#include <string>

#include "softefa.h"

namespace softefa {

// The same on all machines.
inline constexpr uint32_t most_nics = 32;
inline constexpr uint32_t send_depth = 4096, receive_depth = 32768, completion_depth = 65536;
inline constexpr uint32_t send_pieces = 2, receive_pieces = 3, inline_size = 32;
inline constexpr uint32_t largest_send = 8928, largest_rdma = 1 << 30;

struct Machine {
  const char* name;
  uint32_t part;  // the PCI device id
  uint32_t capabilities;
  int gigabits;
  bool whole_128_bytes;  // each aligned 128 bytes of a transfer land in order
};

const Machine& machine();
uint32_t nic_count();
Wire initial_wire();

// A variable's value. One that is no whole number in this range ends the process.
long setting(const char* name, long otherwise, long least, long most);

[[noreturn]] void abort_with(const std::string& reason);

}  // namespace softefa
