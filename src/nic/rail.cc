#include "nic/rail.h"

#include <algorithm>

#include "base/log.h"
#include "host/egress.h"

namespace weft {
namespace {

constexpr Time pause_after_failure = 1s;
constexpr Time time_to_read = 1s;

template <class Test>
bool all_users(const BufferedEndpoint& endpoint, Test test) {
  return std::ranges::all_of(endpoint.routes(), [&](const Route* route) {
    return route->user == nullptr || test(*route->user);
  });
}

}  // namespace

Rail::Rail(const Nic& nic, unsigned index, unsigned first_lane, bool standby, const Tuning& tuning,
           const AwakeClock& clock, bool& doorbell_due)
    : nic_(nic),
      index_(index),
      first_lane_(first_lane),
      workers_(tuning.offer.rails.at(index).workers),
      tuning_(tuning),
      clock_(clock),
      doorbell_due_(doorbell_due),
      wanted_(!standby),
      counters_{nic.name, nic.provider} {}

Rail::~Rail() {
  for (const auto& lane : lanes_) lane->stop_worker();
}

bool Rail::accepts_links() const {
  return in_use_ && registered_ &&
         (!shares_endpoint() || (shared_ != nullptr && !shared_closes_at_));
}

bool Rail::needs_opening(Time now) const {
  if (!wanted_ || opening_ || accepts_links()) return false;
  if (!shared_closes_at_) return now >= next_try_;
  return now >= shared_closes_at_ ||
         all_users(*shared_, [&](const RouteUser& user) { return user.has_drained(now); });
}

void Rail::begin_opening() {
  opening_ = true;
  in_use_ = false;
}

void Rail::open(Registrar& registrar, int traffic_class) {
  while (lanes_.size() <= workers_) {
    lanes_.push_back(std::make_unique<Lane>(nic_, first_lane_ + lanes_.size(), !lanes_.empty(),
                                            tuning_, clock_, doorbell_due_));
  }
  close_shared(registrar);
  try {
    if (shares_endpoint()) shared_ = &open_endpoint(0, true, traffic_class);
    if (shares_endpoint() && nic_.gpu.direct) shared_->route_to_self();
    if (!registered_) register_regions(registrar);
  } catch (...) {
    close_shared(registrar);
    throw;
  }
}

void Rail::end_opening(Time now) {
  opening_ = false;
  in_use_ = lanes_.size() > workers_;
  shared_closes_at_.reset();
  next_try_ = now + pause_after_failure;
}

void Rail::register_regions(Registrar& registrar) {
  std::vector<Registrar::Place> places;
  places.reserve(lanes_.size());
  for (const auto& lane : lanes_) {
    places.push_back({index_, lane->index(), &lane->domain(),
                      shared_ != nullptr ? &shared_->get() : nullptr, lane->worker_lock()});
  }
  registrar.add_rail(places);
  registered_ = true;
}

// Under FI_MR_ENDPOINT a registration lives and dies with the endpoint.
void Rail::close_shared(Registrar& registrar) {
  if (shared_ == nullptr) return;
  lane(0).close({&shared_, 1}, [&] {
    if (nic_.needs(FI_MR_ENDPOINT) && std::exchange(registered_, false)) {
      registrar.remove_rail(index_);
    }
  });
  retired_.push_back(std::exchange(shared_, nullptr));
}

BufferedEndpoint& Rail::endpoint_for(unsigned number, bool with_frames, int traffic_class,
                                     const IpAddress& peer) {
  if (shares_endpoint()) return *shared_;
  const bool bound = nic_.interface && must_bind(*nic_.interface, peer);
  if (bound) announce_nics(*nic_.interface, peer);
  BufferedEndpoint& endpoint = open_endpoint(number, with_frames, traffic_class);
  if (bound) {
    const auto held = lane(number).hold();
    endpoint.bind_to(*nic_.interface);
  }
  return endpoint;
}

BufferedEndpoint& Rail::open_endpoint(unsigned number, bool with_frames, int traffic_class) {
  Lane& home = lane(number);
  home.start_worker();
  const auto held = home.hold();
  BufferedEndpoint& endpoint = endpoints_.emplace_back(
      home.domain(), number, with_frames ? tuning_.offer.frame_size : 0, traffic_class);
  for (Op& buffer : endpoint.receive_buffers()) home.submit(buffer, endpoint.inbound());
  return endpoint;
}

void Rail::find_socket(const Route& route) {
  constexpr ptrdiff_t most_known = 32;
  // Those on other lanes carry no frames, and belong to their workers.
  const auto is_known = [](const BufferedEndpoint& each) {
    return each.lane() == 0 && each.socket().was_found();
  };
  if (std::ranges::count_if(endpoints_, is_known) < most_known) route.endpoint->find_socket(route);
}

void Rail::correct_arp(const IpAddress& peer) const {
  if (!nic_.interface || !nic_.interface->has_on_subnet(peer)) return;
  try {
    announce_nics(*nic_.interface, peer);
  } catch (const Error& error) {
    log::info("{} cannot send its ARP requests: {}", nic_.name, error.what());
  }
}

void Rail::read_locally(LocalReader& reader, LocalRead& read, BufferedEndpoint& endpoint,
                        const Region& region, const std::byte* source) {
  read.reader = &reader;
  read.kind = Op::Kind::read;
  read.address = region.address_of(source);
  read.key = region.key(index_);
  lane(0).submit(read, endpoint.route_to_self());
  lane(0).ring_doorbell();
}

void Rail::retire_if_overdue(const LocalRead& read, Time posted_at, Time now) {
  if (in_use_ && now - posted_at > time_to_read) retire(*read.route->endpoint, now);
}

// Closing a shared endpoint under a healthy peer's traffic would make that peer replace its own in
// turn, and so on through the whole job. So its links first get time to drain.
void Rail::retire(BufferedEndpoint& endpoint, Time now) {
  if (!endpoint.is_open()) return;
  if (endpoint.shared()) {
    if (shared_closes_at_) return;
    shared_closes_at_ = now + drain_time;
  } else if (std::ranges::count(retired_, &endpoint) == 0) {
    retired_.push_back(&endpoint);
  }
  for (const Route* route : endpoint.routes()) {
    if (route->user != nullptr) route->user->withdraw();
  }
}

bool Rail::close_retired() {
  if (!in_use_ || retired_.empty()) return false;
  bool any = false;
  for (unsigned number = 0; number < lanes_.size(); ++number) {
    std::vector<BufferedEndpoint*> due;
    std::ranges::copy_if(retired_, std::back_inserter(due), [&](const BufferedEndpoint* endpoint) {
      return endpoint->is_open() && endpoint->lane() == number;
    });
    if (!due.empty()) lane(number).close(due);
    any |= !due.empty();
  }
  return any;
}

void Rail::free_closed() {
  if (!in_use_) return;
  std::erase_if(retired_, [&](BufferedEndpoint* endpoint) {
    if (endpoint->is_open() || !all_users(*endpoint, [](const RouteUser&) { return false; })) {
      return false;
    }
    endpoints_.remove_if([&](const BufferedEndpoint& other) { return &other == endpoint; });
    return true;
  });
}

void Rail::close_all(Registrar& registrar) {
  wanted_ = false;
  shared_closes_at_.reset();
  close_shared(registrar);
  for (BufferedEndpoint& endpoint : endpoints_) retire(endpoint, {});
  close_retired();
}

RailReport Rail::report() const {
  RailReport report = counters_;
  if (!in_use_) return report;
  for (const auto& lane : lanes_) report.retries += lane->retries();
  return report;
}

}  // namespace weft
