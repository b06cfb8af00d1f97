// The records of the parcel layer. An area is known by the number that its owner has given it.
#pragma once

#include "wire/format.h"

namespace weft::wire {

inline constexpr size_t max_areas = 8;         // of one peer's
inline constexpr uint32_t max_parcels = 4096;  // that have been sent to one peer and not freed

// The reader may write to this area until it returns it. The tail is a key for each rail. A `size`
// of 0 refuses a WantCredit.
struct Credit {
  static constexpr Type type = Type::credit;
  uint16_t area;
  uint16_t standing;  // it was not asked for, and may be kept for as long as it is untouched
  uint32_t size;
  uint64_t address;
};

// Its tail is the keys of an area that has been registered again.
struct CreditKeys {
  static constexpr Type type = Type::credit_keys;
  uint32_t area;
};

struct WantCredit {
  static constexpr Type type = Type::want_credit;
  uint32_t least;
  uint32_t size;
};

struct ReturnCredit {
  static constexpr Type type = Type::return_credit;
  uint32_t area;
};

// Says where a parcel lies. It is part of the record of a higher layer that says what the parcel
// is. Parcels are numbered in the order of those records.
struct Parcel {
  uint32_t area;
  uint32_t offset;
  uint32_t size;
  uint32_t chunk_size;  // of all but the last
  uint64_t compressed;
  Seal seal;  // between peers that encrypt
};

inline constexpr uint32_t first_parcel = UINT32_MAX - 5;  // so that every test covers the wrap

struct ParcelLanded {
  static constexpr Type type = Type::parcel_landed;
  uint32_t parcel;
  uint32_t chunk;
};

// The writer has no more use for the parcel's bytes.
struct ParcelFreed {
  static constexpr Type type = Type::parcel_freed;
  uint32_t parcel;
};

}  // namespace weft::wire
