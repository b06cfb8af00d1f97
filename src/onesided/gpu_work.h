// One batch of a group's work for its GPU agent.
#pragma once

#include "onesided/operation.h"
#include "parcel/parcel_receiver.h"

namespace weft::onesided {

class Target;

// What only the GPU's driver can do, or has to wait for something that only it can. The parts of a
// batch take effect in the order of its members.
struct GpuWork {
  // The most that a batch reads, with `gap` added for each read.
  static constexpr size_t most_read = 4 << 20;
  static constexpr size_t gap = 8;

  struct Write {
    Target* from;
    Place target;
    size_t size;
    const std::byte* in_parcel;  // null if its bytes were copied
    size_t copied_at;
  };
  struct Signal {
    Place word;
    uint64_t value;
  };
  struct Read {
    Operation* operation;
    uint64_t offset;  // in the operation
    size_t size;
    const std::byte* copy = nullptr;  // where the agent has put the bytes
  };

  // Bytes that lie in the last of `parcels` stay there, and others are copied.
  void add_write(Target& from, Place target, wire::Bytes data) {
    const bool stays = !parcels.empty() && parcels.back()->holds(data);
    writes.push_back({&from, target, data.size(), stays ? data.data() : nullptr, copied.size()});
    if (!stays) copied.insert(copied.end(), data.begin(), data.end());
  }
  wire::Bytes bytes_of(const Write& write) const {
    return {write.in_parcel != nullptr ? write.in_parcel : &copied[write.copied_at], write.size};
  }

  bool empty() const { return writes.empty() && signals.empty() && gets.empty() && reads.empty(); }
  void clear() {
    writes.clear();
    copied.clear();
    parcels.clear();
    signals.clear();
    gets.clear();
    reads.clear();
    written_rails = 0;
    read_bytes = 0;
  }

  unsigned written_rails = 0;  // to be flushed
  std::vector<Write> writes;
  std::vector<std::byte> copied;
  std::vector<ParcelClaim> parcels;  // so `clear` needs the device's lock
  std::vector<Signal> signals;
  std::vector<Operation*> gets;  // that are then done
  std::vector<Read> reads;
  size_t read_bytes = 0;
};

}  // namespace weft::onesided
