// Where a meter's ranks run: together on loopback, or each on a host of an emulated wire.
#pragma once

#include <optional>

#include "meter.h"
#include "tools/wire/wire.h"

namespace weft::bench {

// Throws if the ranks cannot have the CPUs that the options ask for.
WireCpus deal_cpus(const MeterOptions& options);

// Each meter has its own, since Weft shares the CPUs out among the ranks that it sees, and must not
// count other contenders.
class Hosts {
 public:
  // The process must have no other thread.
  explicit Hosts(const MeterOptions& options);

  // False if the system allows no network namespace.
  bool is_private() const { return private_; }
  const char* interface() const { return wire_ ? wire_interface : "lo"; }

  // Puts this thread, and those that it starts, on the rank's host and CPUs.
  void enter(unsigned rank) const;
  EmulatedWire::Streams connect(unsigned from, unsigned to, unsigned count) const;
  // The relays of all meters share their CPUs, so each may spin only in its own turn.
  void set_turn(bool ours);

 private:
  WireCpus cpus_;
  std::optional<EmulatedWire> wire_;
  Descriptor idle_interface_;
  bool private_ = false;
};

}  // namespace weft::bench
