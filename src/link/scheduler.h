// Cuts transfers into chunks, and gives each chunk a link.
#pragma once

#include "link/bulk_links.h"
#include "link/links.h"

namespace weft {

// Where there is a choice of links, a long message is dealt out in pieces of this size.
inline constexpr size_t usual_chunk = 1 << 20;

enum class Answer { grant, confirmation };

// The device's lock guards it.
class Scheduler {
 public:
  Scheduler(Links& links, BulkLinks& bulk, const Tuning& tuning, const Agreement& agreement,
            const AwakeClock& clock)
      : links_(links), bulk_(bulk), tuning_(tuning), agreement_(agreement), clock_(clock) {}

  // How long the chunks had best be at most, when `size` bytes are cut.
  size_t chunk_size(size_t size) const {
    const bool has_choice = links_.leads().size() > 1 || agreement_.has_bulk_links;
    return has_choice && size > tuning_.inline_max ? stripe(size) : agreement_.largest_transfer;
  }

  // The same for a parcel, each of whose chunks the receiver copies as soon as it has landed.
  size_t parcel_chunk_size(size_t size) const;

  // Whether a transfer had better be copied than wait any longer for this answer of the peer's.
  bool gains_by_copying(Answer answer, size_t size, Time waits_since) const;

  // The chunk's owner is told to launch it, now or when a link has room.
  void place(Chunk& chunk) {
    chunk.link = nullptr;
    if (!(queue_.empty() || chunk.small) || !try_place(chunk)) queue_.push_back(chunk);
  }
  bool has_queue() const { return !queue_.empty(); }
  // Call it when a link may have gained room.
  void resume() {
    while (!queue_.empty() && try_place(queue_.front())) {
    }
  }

 private:
  size_t load() const;
  bool favours_short_chunks() const;
  size_t stripe(size_t size) const;
  bool try_place(Chunk& chunk);
  Link* choose_lead(const Chunk& chunk);
  Link* choose_flow(const Path& path, const Chunk& chunk);
  bool is_full(const Path& path) const;

  Links& links_;
  BulkLinks& bulk_;
  const Tuning& tuning_;
  const Agreement& agreement_;
  const AwakeClock& clock_;
  List<Chunk, OnLink> queue_;
};

}  // namespace weft
