#include "onesided/directory.h"

namespace weft::onesided {

void Directory::announce(const Segment& segment, bool ok) {
  if (partner_.their_id() == 0) return;
  const LocalPart& local = segment.local;
  wire::SegmentInfo info{partner_.their_id(), segment.index, ok, local.on_gpu, local.size};
  if (!local.region) return stream_.append(info);
  std::array<std::byte, sizeof(wire::Keys)> space;
  info.address = local.region->address_of(local.data);
  stream_.append(info, peer_.rails().keys_of(*local.region, space));
}

void Directory::resend_keys() {
  for (const auto& [index, segment] : group_.segments) {
    if (segment.local.region && segment.state != Segment::State::gone) announce(segment, true);
  }
}

bool Directory::on_segment(const wire::SegmentInfo& info, wire::Bytes keys) {
  Segment* segment = group_.find_segment(info.segment);
  if (segment == nullptr && info.segment == group_.last_segment + 1) {
    segment = &group_.segments[info.segment];
    segment->index = info.segment;
    segment->remotes.resize(group_.ranks);
  }
  if (segment == nullptr) return true;  // we have deregistered it
  RemotePart& part = partner_.part_of(*segment);
  if (!std::exchange(part.known, true)) {
    part.ok = info.ok != 0;
    part.reachable = !keys.empty();
    part.on_gpu = info.on_gpu != 0;
    part.size = info.size;
    part.address = info.address;
  }
  return keys.empty() || wire::read_keys(part.keys, keys);
}

void Directory::withdraw(const Segment& segment, bool gone) {
  if (partner_.their_id() != 0)
    stream_.append(wire::Withdraw{partner_.their_id(), segment.index, partner_.id(), gone});
  unresponsive_ |= gone;
}

bool Directory::on_withdraw(const wire::Withdraw& withdraw, wire::Bytes /*tail*/) {
  Segment* segment = group_.find_segment(withdraw.segment);
  if (segment == nullptr || partner_.part_of(*segment).users == 0) {
    stream_.append(wire::Release{withdraw.reply_channel, withdraw.segment});
  } else if (withdraw.gone != 0) {
    partner_.fail(Status::invalid_usage,
                  format("Rank {} deregistered a segment in mid-transfer", partner_.rank()));
  } else {
    partner_.part_of(*segment).release_owed = true;
  }
  if (segment != nullptr) partner_.part_of(*segment).withdrawn = true;
  return true;
}

void Directory::release_if_owed(Segment& segment) {
  if (std::exchange(partner_.part_of(segment).release_owed, false) && partner_.their_id() != 0) {
    stream_.append(wire::Release{partner_.their_id(), segment.index});
  }
}

bool Directory::on_release(const wire::Release& release, wire::Bytes /*tail*/) {
  unresponsive_ = false;
  ++group_.events;
  if (Segment* segment = group_.find_segment(release.segment))
    partner_.part_of(*segment).released = true;
  return true;
}

}  // namespace weft::onesided
