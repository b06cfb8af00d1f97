// What two devices agree on. Each end derives the same from the two offers.
#pragma once

#include <string>
#include <vector>

#include "wire/frame.h"
#include "wire/notes.h"
#include "wire/records.h"

namespace weft {

// A rail of ours and one of the peer's, between which there may be links.
struct RailPair {
  unsigned ours = 0;
  unsigned theirs = 0;
  // The most bulk links that there may be besides the lead, which otherwise carries chunks too.
  unsigned inline_links = 0;  // which NCCL's threads drive
  unsigned worker_links = 0;
  unsigned workers = 0;        // at the end that has more
  bool local = false;          // both rails are one NIC, so no wire lies between them
  bool standby = false;        // one of its rails is
  bool doubtful = false;       // its addresses suggest that it cannot work
  bool among_several = false;  // on one subnet, on which either end has another rail
  IpAddress their_address{};   // for a rail that has one

  unsigned bulk_links() const { return inline_links + worker_links; }
};

struct Agreement {
  bool tagged = false;
  bool wide_data = false;
  bool write_lengths = false;
  bool ring = false;
  bool has_bulk_links = false;
  bool has_parcels = false;   // and kept copies: a send need not wait for any answer
  bool sealed = false;        // all is encrypted, so no chunk goes straight to its buffer
  bool speaks_first = false;  // on a new link; the other end does not
  size_t proof_limit = 0;  // a shorter chunk's success proves delivery, and needs no confirmation
  size_t frame_size = 0;   // without its seal
  size_t early_limit = 0;  // a shorter message can go in the record stream ahead of its grant
  size_t eager_limit = 0;  // and one shorter than this goes there even if it has a grant
  size_t largest_transfer = 0;
  size_t largest_message = 0;
  // The first `preferred_pairs` are used from the start. The others are tried when those fail.
  std::vector<RailPair> pairs;
  size_t preferred_pairs = 0;

  bool proves_delivery(size_t chunk) const { return chunk < proof_limit; }
  bool fits_early(size_t size) const { return size < early_limit; }
  bool fits_stream(size_t size) const { return size < eager_limit; }
};

// What a frame needs besides the message.
inline constexpr size_t eager_overhead = sizeof(wire::Frame) + wire::record_size<wire::Eager>();
inline constexpr size_t smallest_frame = 256;

size_t largest_message(size_t largest_transfer);

// Throws when the offers have nothing in common.
Agreement agree(const wire::Hello& ours, const wire::Hello& theirs);

// How the settings of two ends differ, in words for the log. Each text is "" if it does not apply.
struct Disagreement {
  std::string refusal;  // why no connection may be made
  std::string warning;  // what may hang a collective, though sends and receives work
};

// The values are the tails of the hellos. Both ends come to the same verdict.
Disagreement disagreement(const wire::Hello& ours, std::string_view our_values,
                          const wire::Hello& theirs, std::string_view their_values);

}  // namespace weft
