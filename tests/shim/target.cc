#include "target.h"

#include <algorithm>
#include <utility>

#include "initiator.h"

namespace shim {

using Kind = Header::Kind;

Target::Target(Endpoint& endpoint, Cable& cable)
    : endpoint_(endpoint),
      cable_(cable),
      eager_size_(endpoint.domain.profile->eager_size),
      notifies_(variable("FI_CXI_RDZV_PROTO") == "alt_read") {
  const char* name = endpoint.domain.profile->eager_variable;
  if (name != nullptr && !variable(name).empty())
    eager_size_ = number(name, variable(name), 0, 1e9);
  if (const auto value = variable("FI_CXI_RDZV_GET_MIN"); !value.empty())
    shortest_read_ = number("FI_CXI_RDZV_GET_MIN", value, 0, 1e9);
}

void Target::post(Operation& receive) {
  for (auto arrival = arrivals_.begin(); arrival != arrivals_.end(); ++arrival) {
    if (arrival->receive != nullptr || !matches(receive, arrival->header)) continue;
    if (arrival->refused || arrival->broken) continue;
    match(*arrival, receive);
    return settle(arrival);
  }
  receives_.push_back(&receive);
}

void Target::cancel(Operation& receive) {
  const auto reads_into = [&](const Arrival& each) {
    return each.receive == &receive && is_read(each.header);
  };
  require(machine().version >= endpoint_.domain.profile->safe_cancel_from ||
              std::ranges::none_of(arrivals_, reads_into),
          "a receive was cancelled, and would be freed, while its read is in flight");
  if (receives_.remove(&receive) == 0) return;
  if (receive.call == Call::trecv) cancelled_tags_.insert(receive.tag);
  endpoint_.complete(receive, FI_ECANCELED);
}

bool Target::matches(const Operation& receive, const Header& header) const {
  if (header.kind == Kind::write ||
      (receive.call == Call::trecv) != (header.kind == Kind::tagged)) {
    return false;
  }
  const bool directed =
      (endpoint_.info->caps & FI_DIRECTED_RECV) != 0 && receive.peer != FI_ADDR_UNSPEC;
  if (directed && endpoint_.table->entries.at(receive.peer) != header.from) return false;
  return ((receive.tag ^ header.tag) & ~receive.ignore) == 0;
}

void Target::match(Arrival& arrival, Operation& receive) {
  require(arrival.header.size <= receive.size, "a message of {} bytes met a receive of {}",
          arrival.header.size, receive.size);
  arrival.receive = &receive;
  for (Packet& packet : arrival.early) place(receive, packet);
  arrival.early.clear();
  arrival.broken = is_read(arrival.header) && faults().breaks_read(endpoint_.domain.nic);
  // The sender has served the read, and never learns its result.
  if (arrival.broken && !notifies_) acknowledge(arrival.header, 0);
}

bool Target::is_read(const Header& header) const {
  return endpoint_.domain.profile->receiver_reads && header.size > eager_size_ + shortest_read_;
}

// Where a notice follows the read, both ends get the notice's result in place of the read's.
void Target::end_broken_reads() {
  for (Arrival& arrival : arrivals_) {
    if (!arrival.broken || arrival.receive == nullptr) continue;
    const int error = notifies_ && endpoint_.domain.link() == Link::up ? 0 : FI_EIO;
    if (notifies_) acknowledge(arrival.header, error);
    endpoint_.complete(*std::exchange(arrival.receive, nullptr), error, arrival.header.size);
  }
}

Target::Arrivals::iterator Target::arrival_for(const Header& header) {
  auto arrival = std::find_if(arrivals_.begin(), arrivals_.end(), [&](const Arrival& each) {
    return each.header.id == header.id && each.header.from == header.from;
  });
  if (arrival != arrivals_.end()) return arrival;

  arrival = arrivals_.insert(arrival, {.header = header});
  if (header.kind == Kind::write) return arrival;
  const auto receive = std::find_if(receives_.begin(), receives_.end(),
                                    [&](const Operation* each) { return matches(*each, header); });
  if (receive != receives_.end()) {
    match(*arrival, **receive);
    receives_.erase(receive);
  } else {
    require(header.kind != Kind::tagged || cancelled_tags_.contains(header.tag),
            "a tagged message came before its receive");
  }
  return arrival;
}

void Target::take(Packet& packet) {
  const Header header = packet.header();
  LateWrites& late_writes = endpoint_.domain.late_writes;
  // Short writes are spared, or frames in a ring would wait too.
  const bool lags = endpoint_.domain.profile->places_late && machine().late.count() > 0 &&
                    header.kind == Kind::write && !header.has_data && header.size > 16 << 10;
  if (!lags) late_writes.land_on_host();
  if (header.kind == Kind::read) return serve_read(header);
  const auto arrival = arrival_for(header);
  if (arrival->broken) return;
  arrival->bytes += packet.payload().size();
  if (header.kind == Kind::write) {
    const auto [region, start] = resolve(header, FI_REMOTE_WRITE);
    arrival->refused |= region == nullptr;
    if (!arrival->refused && lags && !region->device) {
      late_writes.write_unannounced(*region, start + header.offset, packet.payload());
    } else if (!arrival->refused) {
      late_writes.write(region, start + header.offset, packet.payload());
    }
  } else if (arrival->receive != nullptr) {
    place(*arrival->receive, packet);
  } else {
    arrival->early.push_back(std::move(packet));
  }
  settle(arrival);
}

void Target::settle(Arrivals::iterator arrival) {
  const Header header = arrival->header;
  if (arrival->bytes < header.size || arrival->broken) return;
  if (arrival->refused) {
    arrivals_.erase(arrival);
    return refuse(header);
  }
  const bool waits = arrival->receive == nullptr && header.kind != Kind::write;
  const bool buffered = header.kind != Kind::write && header.size > 0 && header.size <= eager_size_;
  if (!arrival->acknowledged && (!waits || buffered)) {
    arrival->acknowledged = true;
    acknowledge(header, 0);
  }
  if (waits) return;

  Operation* receive = arrival->receive;
  arrivals_.erase(arrival);
  const uint64_t data_flag = header.has_data ? FI_REMOTE_CQ_DATA : 0;
  const uint64_t written = FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA;
  if (header.kind != Kind::write) {
    receive->tag = header.tag;
    endpoint_.complete(*receive, 0, header.size, completion_flags(receive->call) | data_flag,
                       header.data);
  } else if (header.has_data) {
    const size_t length = endpoint_.domain.profile->is_efa() ? header.size : 0;
    endpoint_.receive_queue->push({.flags = written, .len = length, .data = header.data},
                                  &endpoint_);
  }
}

std::pair<const Region*, std::byte*> Target::resolve(const Header& header, uint64_t access) const {
  const Domain& domain = endpoint_.domain;
  const auto found = domain.regions_by_key.find(header.key);
  if (found == domain.regions_by_key.end()) return resolve_cached(header);
  const Region& region = *found->second;
  require(!domain.needs(FI_MR_ENDPOINT) || (region.enabled && region.endpoint == &endpoint_),
          "a key is not enabled on the target's endpoint under FI_MR_ENDPOINT");
  require((region.access & access) != 0, "a region does not allow this remote access");
  const uintptr_t base =
      domain.needs(FI_MR_VIRT_ADDR) ? 0 : reinterpret_cast<uintptr_t>(region.data);
  auto* start = reinterpret_cast<std::byte*>(base + header.address);
  require(region.covers(start, header.size), "a remote access lies outside its region");
  return {&region, start};
}

// A cached key opens whatever has been registered since in the place of its region.
std::pair<const Region*, std::byte*> Target::resolve_cached(const Header& header) const {
  const Domain& domain = endpoint_.domain;
  const auto found = domain.cached_keys.find(header.key);
  if (found == domain.cached_keys.end()) return {};
  std::byte* start = found->second + header.address;
  for (const void* each : domain.regions) {
    const auto* region = static_cast<const Region*>(each);
    if (region->covers(start, header.size)) return {region, start};
  }
  return {};
}

void Target::serve_read(const Header& header) {
  const auto [region, start] = resolve(header, FI_REMOTE_READ);
  if (region == nullptr) return refuse(header);
  if (region->device && header.size > 0) {
    if (machine().gpu_memory == GpuMemory::unreadable) return refuse(header);
    counter(Count::device_reads).add(1);
    endpoint_.domain.late_writes.land(Clock::time_point::max());
  }
  size_t offset = 0;
  do {
    Packet reply({.kind = Kind::reply,
                  .from = cable_.name(),
                  .to = header.from,
                  .id = header.id,
                  .offset = offset},
                 std::min(header.size - offset, Packet::largest_payload));
    LateWrites::read(region, reply.payload(), start + offset);
    offset += reply.payload().size();
    cable_.send(std::move(reply));
  } while (offset < header.size);
}

void Target::refuse(const Header& request) {
  const int error = endpoint_.domain.profile->bad_key;
  if (error != 0) acknowledge(request, error);
}

void Target::acknowledge(const Header& request, int error) {
  cable_.send(Packet({.kind = Kind::acknowledgement,
                      .error = error,
                      .from = cable_.name(),
                      .to = request.from,
                      .id = request.id},
                     0));
}

}  // namespace shim
