#include "nic/rails.h"

namespace weft {
namespace {

size_t lane_count(const wire::Offer& offer, size_t rails) {
  size_t lanes = rails;
  for (size_t rail = 0; rail < rails; ++rail) lanes += offer.rails.at(rail).workers;
  return lanes;
}

}  // namespace

Rails::Rails(std::span<const Nic> nics, const Tuning& tuning, const AwakeClock& clock,
             Workers& workers, StreamListeners& listeners, int traffic_class)
    : tuning_(tuning),
      traffic_class_(traffic_class),
      context_{tuning_, clock, workers, listeners},
      registrar_(nics.front(), lane_count(tuning.offer, nics.size()),
                 tuning.offer.standby_count > 0 || nics.front().needs(FI_MR_ENDPOINT)),
      flusher_(rails_, clock) {
  for (const Nic& nic : nics) {
    const size_t index = rails_.size();
    const bool standby = index >= nics.size() - tuning.offer.standby_count;
    rails_.emplace_back(nic, index, lane_count(tuning.offer, index), standby, context_);
    if (!standby) name_ += (name_.empty() ? "" : "+") + nic.name;
  }
  events_.reserve(1024);
  while (Rail* rail = begin_opening(clock.now())) {
    open(*rail);
    end_opening(*rail, clock.now());
  }
  if (tuning.offer.gpu_direct != 0 && tuning.offer.eager_max > 0) {
    copier_.emplace(rails_, registrar_, tuning_, clock);
  }
}

void Rails::handle_events(Rail& rail, Arrivals& arrivals) {
  for (const Event& event : events_) {
    if (event.type == Event::Type::landed) {
      arrivals.on_write(event.completion_data, event.length);
      continue;
    }
    Op& op = *event.op;
    Route& route = *op.route;
    BufferedEndpoint& endpoint = *route.endpoint;
    if (op.kind == Op::Kind::frame_in) {
      on_receive(rail, event, arrivals);
    } else if (op.kind == Op::Kind::connection) {
      static_cast<ConnectedEndpoint&>(endpoint).on_connection_event(event);
    } else if (op.sends_frame()) {
      if (route.user != nullptr) route.user->on_event(event);  // the frame may have outlived it
      endpoint.return_frame(op);
    } else if (route.user != nullptr) {
      route.user->on_event(event);
    } else {
      static_cast<LocalRead&>(op).reader->on_read_ended(rail, event);
    }
  }
  events_.clear();
}

void Rails::on_receive(Rail& rail, const Event& event, Arrivals& arrivals) {
  Op& op = *event.op;
  BufferedEndpoint& endpoint = *op.route->endpoint;
  if (event.length > 0) {
    rail.note_arrival();
    arrivals.on_frame({op.data, std::min<size_t>(event.length, op.size)});
  }
  if (!endpoint.is_open()) return;
  if (event.type != Event::Type::done) {
    if (!endpoint.on_failed_receive(event)) return;
  } else if (rail.nic().quirks->connected) {
    acks_.on_frame(static_cast<ConnectedEndpoint&>(endpoint));
  }
  endpoint.lane().submit(op, *op.route);
}

void Rails::answer_calls() {
  for (Rail& rail : rails_) rail.answer_calls();
}

bool Rails::tick(Time now) {
  acks_.send_all();
  flusher_.tick(now);
  if (copier_) copier_->tick(now);
  bool closed = false;
  for (Rail& rail : rails_) {
    rail.free_closed();
    if (SharedEndpoint* shared = rail.shared_endpoint()) shared->forget_old_peers(now);
    closed |= rail.close_retired();
  }
  return closed;
}

std::string Rails::take_worker_error() {
  for (const auto& [rail, lane] : polled_) {
    if (std::string error = lane->take_worker_error(); !error.empty()) return error;
  }
  return {};
}

Rail* Rails::begin_opening(Time now) {
  for (Rail& rail : rails_) {
    if (!rail.needs_opening(now)) continue;
    rail.begin_opening();
    list_polled_lanes();
    return &rail;
  }
  return nullptr;
}

void Rails::end_opening(Rail& rail, Time now) {
  rail.end_opening(now);
  keyed_rails_ = std::max(keyed_rails_, rail.index() + 1);
  list_polled_lanes();
}

void Rails::list_polled_lanes() {
  polled_.clear();
  for (Rail& rail : rails_) {
    if (!rail.in_use()) continue;
    for (const auto& lane : rail.lanes()) polled_.emplace_back(&rail, lane.get());
  }
}

void Rails::stop_workers() {
  for (const auto& [rail, lane] : polled_) lane->stop_worker();
}

void Rails::close_all() {
  for (Rail& rail : rails_) rail.close_all(registrar_);
}

}  // namespace weft
