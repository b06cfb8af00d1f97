// The areas of a peer's memory that we may write to without asking.
#pragma once

#include "parcel/area.h"
#include "wire/parcel_records.h"

namespace weft {

// The device's lock guards it.
class Credit {
 public:
  struct RemoteArea : Area {
    RemoteArea(const wire::Credit& credit, Time now) : Area(credit.size, now), terms(credit) {}

    const wire::Credit terms;
    wire::Keys keys{};
  };

  explicit Credit(Peer& peer) : peer_(peer) {}

  size_t total() const { return total_; }
  // Null if no area has room. More credit is then asked for, if the path could use it.
  const RemoteArea* take(Extent& extent, size_t size);
  // Asks for more, with room for `size` bytes in one piece.
  void ask(size_t size);
  // It is in use, though not for parcels.
  void note_use(Time now);
  void return_idle(Time now);

  // Records. False means that the peer broke the protocol.
  bool on_credit(const wire::Credit& credit, wire::Bytes keys);
  bool on_keys(const wire::CreditKeys& record, wire::Bytes keys);

 private:
  using Slot = std::optional<RemoteArea>;

  Slot* unused_slot();

  Peer& peer_;
  std::array<Slot, wire::max_areas> areas_;
  size_t total_ = 0;
  Time may_ask_at_{};  // never, while an answer is awaited
};

}  // namespace weft
