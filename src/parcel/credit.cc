#include "parcel/credit.h"

#include "wire/completion_data.h"

namespace weft {
namespace {

constexpr Time refusal_backoff = 100ms;

}  // namespace

Credit::Slot* Credit::unused_slot() {
  Slot* const slot = std::ranges::find(areas_, false, &Slot::has_value);
  return slot != areas_.end() ? slot : nullptr;
}

// A stream needs a window of credit for what is on the wire, and one for what waits for its
// receives. Twice that leaves room for gaps. Beyond it, a receiver that is slow holds us back.
const Credit::RemoteArea* Credit::take(Extent& extent, size_t size) {
  size_t largest = 0;
  for (Slot& area : areas_) {
    if (area && area->take(extent, size, peer_.now())) return &*area;
    largest = std::max(largest, area ? area->size() : 0);
  }
  const size_t enough = 4 * peer_.window() + 2 * size + 16 * least_area(peer_.agreement());
  if (size > largest || total_ < enough) ask(size);
  return nullptr;
}

void Credit::ask(size_t size) {
  if (peer_.now() < may_ask_at_ || unused_slot() == nullptr) return;
  may_ask_at_ = Time::max();
  const size_t least = std::max(size, least_area(peer_.agreement()));
  const size_t wanted = std::min<size_t>(std::max({2 * size, least, total_}), UINT32_MAX);
  peer_.stream().append(
      wire::WantCredit{static_cast<uint32_t>(least), static_cast<uint32_t>(wanted)});
}

bool Credit::on_credit(const wire::Credit& credit, wire::Bytes keys) {
  if (credit.standing == 0) may_ask_at_ = credit.size > 0 ? Time{} : peer_.now() + refusal_backoff;
  if (credit.size == 0) return true;
  Slot* slot = unused_slot();
  if (slot == nullptr || credit.area >= wire::CompletionData::area_numbers) return false;
  total_ += credit.size;
  return wire::read_keys(slot->emplace(credit, peer_.now()).keys, keys);
}

// The record may have crossed the area's return.
bool Credit::on_keys(const wire::CreditKeys& record, wire::Bytes keys) {
  return std::ranges::all_of(areas_, [&](Slot& area) {
    return !area || area->terms.area != record.area || wire::read_keys(area->keys, keys);
  });
}

void Credit::note_use(Time now) {
  for (Slot& area : areas_) {
    if (area) area->note_use(now);
  }
}

void Credit::return_idle(Time now) {
  for (Slot& area : areas_) {
    if (!area || !area->is_idle(now) || (area->terms.standing != 0 && !area->is_touched()))
      continue;
    peer_.stream().append(wire::ReturnCredit{area->terms.area});
    total_ -= area->size();
    area.reset();
  }
}

}  // namespace weft
