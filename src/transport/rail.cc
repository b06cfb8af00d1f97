#include "transport/rail.h"

#include <algorithm>

#include "transport/link.h"

namespace weft {
namespace {

template <class Test>
bool only_links(const Station& station, Test test) {
  return std::ranges::all_of(
      station.routes, [&](const Route* route) { return !route->link || test(*route->link); });
}

}  // namespace

Rail::Rail(const Nic& nic, unsigned index, unsigned first_lane, const Tuning& tuning)
    : nic_(nic), tuning_(tuning) {
  for (unsigned i = 0; i <= tuning.offer.rails.at(index).workers; ++i) {
    lanes_.push_back(std::make_unique<Lane>(nic, first_lane + i, index, i > 0, tuning));
  }
}

Rail::~Rail() {
  for (const auto& lane : lanes_) lane->stop_worker();
}

Lane& Rail::lane_for_bulk(unsigned turn) const {
  return lanes_.size() == 1 ? first_lane() : *lanes_[1 + turn % (lanes_.size() - 1)];
}

Station& Rail::open_station(Lane& lane, bool for_frames, int traffic_class) {
  lane.start_worker();
  const auto held = lane.hold();
  const size_t frame_size = for_frames ? tuning_.offer.frame_size : 0;
  Station& station = stations_.emplace_back(lane, shares_station(), frame_size, traffic_class);
  station.listen();
  if (shares_station()) shared_ = &station;
  return station;
}

// Closing a shared station under a healthy peer's traffic would make that peer replace its own in
// turn, and so on through the whole job. So its links first get time to drain.
void Rail::retire(Station& station, Time now) {
  if (station.closes_at) return;
  station.closes_at = now + (station.shared() ? drain_time : Time{});
  retired_.push_back(&station);
  for (const Route* route : station.routes) {
    if (route->link != nullptr) route->link->withdraw();
  }
}

std::vector<Station*> Rail::due_stations(Time now) const {
  const auto over = [&](const Link& link) { return link.quiet() || link.overdue(now); };
  std::vector<Station*> due;
  std::ranges::copy_if(retired_, std::back_inserter(due), [&](const Station* station) {
    return station->is_open() && (now >= station->closes_at || only_links(*station, over));
  });
  return due;
}

void Rail::close(const std::vector<Station*>& stations) {
  for (const auto& lane : lanes_) {
    std::vector<Station*> on_lane;
    std::ranges::copy_if(stations, std::back_inserter(on_lane),
                         [&](const Station* station) { return &station->lane() == lane.get(); });
    if (!on_lane.empty()) lane->close(on_lane);
  }
  if (shared_ != nullptr && !shared_->is_open()) shared_ = nullptr;
}

void Rail::sweep() {
  std::erase_if(retired_, [&](Station* station) {
    if (station->is_open() || !only_links(*station, [](const Link&) { return false; }))
      return false;
    stations_.remove_if([&](const Station& other) { return &other == station; });
    return true;
  });
}

}  // namespace weft
