// The records of the one-sided layer.
//
// `channel` is always the reader's name for its dealings with the writer in one group. Segments are
// numbered from 1, alike on every rank.
#pragma once

#include "wire/parcel_records.h"

namespace weft::wire {

struct Join {
  static constexpr Type type = Type::join;
  uint64_t listener;  // the token in the reader's handle
  uint32_t rank;
  uint32_t reply_channel;
};

struct Leave {
  static constexpr Type type = Type::leave;
  enum class Reason : uint32_t { closed, no_listener, failed };
  uint32_t channel;
  Reason reason;
};

// The writer's part of a segment. Its tail is a key for each rail, if the NIC reaches the memory.
// It comes again when those change.
struct SegmentInfo {
  static constexpr Type type = Type::segment;
  uint32_t channel;
  uint32_t segment;
  uint32_t ok;
  uint32_t on_gpu;
  uint64_t size;
  uint64_t address;
};

// The writer is deregistering a segment. The reader finishes what it has begun with it, begins
// nothing new, and answers with a Release.
struct Withdraw {
  static constexpr Type type = Type::withdraw;
  uint32_t channel;
  uint32_t segment;
  uint32_t reply_channel;
  uint32_t gone;  // the writer could not wait any longer
};

struct Release {
  static constexpr Type type = Type::release;
  uint32_t channel;
  uint32_t segment;
};

// Its tail, if any, is data for a segment. After that, `value` is added to a signal, if it names
// one.
struct Put {
  static constexpr Type type = Type::put;
  // As the signal's segment, it says that the reader's get number `value` has all its data.
  static constexpr uint32_t ends_get = UINT32_MAX;
  uint32_t channel;
  uint32_t segment;
  uint64_t offset;
  uint32_t signal_segment;
  uint32_t written_rails;  // a bit for each of the reader's rails that was written to meanwhile
  uint64_t signal_offset;
  uint64_t value;
};

// A parcel of Put records. They take effect in this record's place, so the channel's later records
// wait for the parcel.
struct Puts {
  static constexpr Type type = Type::puts;
  uint32_t channel;
  uint32_t unused;
  Parcel parcel;
};

// For memory that a NIC cannot reach. The reader answers with Puts.
struct Get {
  static constexpr Type type = Type::get;
  uint32_t channel;
  uint32_t number;
  uint32_t source_segment;
  uint32_t target_segment;
  uint64_t source_offset;
  uint64_t target_offset;
  uint64_t size;
};

// So many bytes of Puts, in all, have taken effect.
struct Consumed {
  static constexpr Type type = Type::consumed;
  uint32_t channel;
  uint32_t unused;
  uint64_t bytes;
};

}  // namespace weft::wire
