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

Rail::Rail(const Nic& nic, unsigned index, unsigned first_lane, bool standby, LaneContext& context)
    : nic_(nic),
      index_(index),
      first_lane_(first_lane),
      workers_(context.tuning.offer.rails.at(index).workers),
      context_(context),
      wanted_(!standby),
      counters_{nic.name, nic.provider} {}

Rail::~Rail() {
  for (const auto& lane : lanes_) lane->stop_worker();
  connected_.clear();
  listeners().take_calls(&as_owner());
}

bool Rail::accepts_links() const {
  return in_use_ && registered_ &&
         (!shares_endpoint() || (shared_ != nullptr && !shared_closes_at_));
}

bool Rail::needs_opening(Time now) const {
  if (!wanted_ || opening_ || accepts_links()) return false;
  if (!shared_closes_at_) return !opened_at_ || now >= *opened_at_ + pause_after_failure;
  return now >= shared_closes_at_ ||
         all_users(*shared_, [&](const RouteUser& user) { return user.has_drained(now); });
}

void Rail::begin_opening() {
  opening_ = true;
  in_use_ = false;
}

void Rail::open(Registrar& registrar, int traffic_class) {
  while (lanes_.size() <= workers_) {
    const unsigned index = first_lane_ + lanes_.size();
    // A standby rail takes the workers of the rails that it stands in for.
    const unsigned worker = (index - index_ - 1) % std::max(context_.tuning.workers, 1U);
    lanes_.push_back(std::make_unique<Lane>(
        nic_, index, lanes_.empty() ? std::nullopt : std::optional(worker), context_));
  }
  close_shared(registrar);
  try {
    if (shares_endpoint()) {
      shared_ = std::make_unique<SharedEndpoint>(as_owner(), lane(0),
                                                 context_.tuning.offer.frame_size, traffic_class);
    }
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
  opened_at_ = now;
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
  lane(0).close(*shared_, [&] {
    if (nic_.needs(FI_MR_ENDPOINT) && std::exchange(registered_, false)) {
      registrar.remove_rail(index_);
    }
  });
  retired_.push_back(std::move(shared_));
}

BufferedEndpoint& Rail::endpoint_for(unsigned number, bool with_frames, Approach& approach) {
  if (shares_endpoint()) return *shared_;
  lane(number).start_worker();
  auto endpoint = std::make_unique<ConnectedEndpoint>(
      as_owner(), lane(number), with_frames ? context_.tuning.offer.frame_size : 0, approach);
  const uint64_t token = endpoint->token();
  return *(connected_[token] = std::move(endpoint));
}

void Rail::answer_calls() {
  for (StreamCall& call : listeners().take_calls(&as_owner())) {
    const auto found = connected_.find(call.token() & ~uint64_t{1});
    if (found != connected_.end()) found->second->answer(call);
  }
}

void Rail::correct_arp(const IpAddress& peer) const {
  if (!nic_.interface || !nic_.interface->has_on_subnet(peer)) return;
  try {
    announce_nics(*nic_.interface, peer);
  } catch (const Error& error) {
    log::info("{} cannot send its ARP requests: {}", nic_.name, error.what());
  }
}

void Rail::read_locally(LocalReader& reader, LocalRead& read, SharedEndpoint& endpoint,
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
  if (&endpoint == shared_.get()) {
    if (shared_closes_at_) return;
    shared_closes_at_ = now + drain_time;
  } else if (auto node = connected_.extract(static_cast<ConnectedEndpoint&>(endpoint).token())) {
    retired_.push_back(std::move(node.mapped()));
  }
  for (const Route* route : endpoint.routes()) {
    if (route->user != nullptr) route->user->withdraw();
  }
}

bool Rail::close_retired() {
  if (!in_use_) return false;
  bool any = false;
  for (const auto& endpoint : retired_) {
    if (!endpoint->is_open()) continue;
    endpoint->lane().close(*endpoint);
    any = true;
  }
  return any;
}

void Rail::free_closed() {
  if (!in_use_) return;
  std::erase_if(retired_, [](const auto& endpoint) {
    return !endpoint->is_open() && all_users(*endpoint, [](const RouteUser&) { return false; });
  });
}

void Rail::close_all(Registrar& registrar) {
  wanted_ = false;
  shared_closes_at_.reset();
  close_shared(registrar);
  while (!connected_.empty()) retire(*connected_.begin()->second, {});
  close_retired();
}

RailReport Rail::report() const {
  RailReport report = counters_;
  if (!in_use_) return report;
  for (const auto& lane : lanes_) report.retries += lane->retries();
  return report;
}

}  // namespace weft
