#include "tools/wire/port.h"

#include <algorithm>

namespace weft {
namespace {

constexpr uint64_t bulk_bytes = 1 << 20;

Time time_to_send(size_t bytes, double rate) {
  return std::chrono::ceil<Time>(std::chrono::duration<double>(static_cast<double>(bytes) / rate));
}

}  // namespace

Port::Port(const WireShape& shape)
    : rate_(bytes_per_second(shape.megabits)),
      flow_rate_(shape.flow_megabits > 0 ? bytes_per_second(shape.flow_megabits) : rate_),
      delay_(Time(shape.round_trip) / 2) {}

void Port::add(uint64_t flow_key, Packet packet, Time now) {
  Flow& flow = flows_[flow_key];
  if (flow.queue.empty()) {
    flow.turn = std::max(flow.turn, turn_);  // being idle earns no share
    waiting_.push_back(&flow);
  }
  buffer_bytes_ += packet.buffer.size();
  flow.queue.push_back({std::move(packet), now});
}

// Departures are timed as they would have happened, so a caller that comes late loses no rate.
std::optional<Packet> Port::take(Time now) {
  for (Time start = next_departure(); start <= now; start = next_departure()) depart(start);
  if (travelling_.empty() || travelling_.front().time > now) return std::nullopt;
  Packet packet = std::move(travelling_.front().packet);
  travelling_.pop_front();
  buffer_bytes_ -= packet.buffer.size();
  return packet;
}

Time Port::next_event() const {
  return std::min(next_departure(), travelling_.empty() ? Time::max() : travelling_.front().time);
}

Time Port::next_departure() const {
  Time first = Time::max();
  for (const Flow* flow : waiting_) first = std::min(first, flow->ready_at());
  return std::max(first, free_at_);
}

void Port::depart(Time start) {
  // Among equal turns, the smaller packet goes first.
  const auto next = std::ranges::min_element(waiting_, {}, [&](const Flow* flow) {
    return std::tuple(flow->ready_at() > start, flow->turn, flow->queue.front().packet.size);
  });
  Flow& flow = **next;
  Packet packet = std::move(flow.queue.front().packet);
  flow.queue.pop_front();
  if (flow.queue.empty()) waiting_.erase(next);

  turn_ = std::max(turn_, flow.turn);
  flow.turn = turn_ + packet.size;
  if (flow.sent < bulk_bytes && flow.sent + packet.size >= bulk_bytes) ++bulk_flows_;
  flow.sent += packet.size;
  flow.free_at = start + time_to_send(packet.size, flow_rate_);
  free_at_ = start + time_to_send(packet.size, rate_);
  travelling_.push_back({std::move(packet), free_at_ + delay_});
}

}  // namespace weft
