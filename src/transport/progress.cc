#include "transport/progress.h"

#include <algorithm>

#include "transport/receiver.h"
#include "transport/sender.h"

namespace weft {
namespace {

// What goes wrong in one session ends that session alone.
template <class Work>
void within(Session& session, Work work) {
  try {
    work();
  } catch (const std::exception& error) {
    session.fail(Status::system_error, error.what());
  }
}

void on_link_event(Link& link, const Event& event) {
  if (event.type != Event::Type::posted) link.on_op_ended(*event.op, event.type);
  if (event.op->kind == Op::Kind::frame_out) return;
  auto& chunk = static_cast<Chunk&>(*event.op);
  if (chunk.sends_chunk()) return sender_of(*chunk.send).on_chunk_ended(chunk);

  // A receive that was not filled stays on its link, to be posted again after the fence.
  Receiver& receiver = receiver_of(*chunk.part);
  if (event.type == Event::Type::posted) receiver.on_chunk_posted(chunk);
  if (event.type == Event::Type::done) receiver.on_chunk_filled(chunk, event.value);
}

}  // namespace

Progress::Progress(Resources& resources, Switchboard& switchboard)
    : resources_(resources), switchboard_(switchboard), flusher_(resources) {
  for (const Rail& rail : resources.rails) {
    for (const auto& lane : rail.lanes()) lanes_.push_back(lane.get());
  }
  events_.reserve(4096);
}

// The providers let go of every buffer before anything that they might touch is freed.
Progress::~Progress() {
  for (const auto& [token, session] : sessions_) session->fail(Status::internal_error, "");
  for (Rail& rail : resources_.rails) {
    if (Station* shared = rail.shared_station()) rail.retire(*shared, {});
  }
  for (const auto& [token, session] : sessions_) session->links().tend(resources_.clock.now());
  close_stations(Time::max());
  tend();
  for (const auto& [token, session] : sessions_) {
    for (Connection* connection : session->connections()) {
      flusher_.drop(*connection);
      connection->drop_transfers();
    }
  }
}

Session& Progress::session_on(std::shared_ptr<Line> line, std::string peer) {
  const uint64_t token = line->token();
  auto found = sessions_.find(token);
  if (found == sessions_.end()) {
    auto session = std::make_unique<Session>(resources_, std::move(line), std::move(peer));
    found = sessions_.emplace(token, std::move(session)).first;
  }
  return *found->second;
}

void Progress::poll() {
  resources_.poll_clock += handle_events() ? 1 : idle_poll;
  if (resources_.needs_tending) tend();
}

bool Progress::handle_events() {
  for (Lane* lane : lanes_) lane->collect(events_);
  if (events_.empty()) return false;
  active_ = true;
  for (const Event& event : events_) handle(event);
  events_.clear();
  return true;
}

void Progress::handle(const Event& event) {
  if (event.type == Event::Type::landed) return on_written(event.value);
  Op& op = *event.op;
  if (op.kind == Op::Kind::frame_in) return on_frame(static_cast<FrameOp&>(op), event);
  if (op.kind == Op::Kind::read) return flusher_.on_read_ended(op, event.type);

  Link* link = op.route->link;  // null for a frame that has outlived it
  if (op.kind == Op::Kind::frame_out) {
    auto& frame = static_cast<FrameOp&>(op);
    frame.home->return_frame(frame);
  }
  if (link != nullptr) within(link->session(), [&] { on_link_event(*link, event); });
}

// A frame without a session's token is a stranger's, or late, and is dropped.
void Progress::on_frame(FrameOp& frame, const Event& event) {
  wire::Bytes bytes(frame.data, std::min<size_t>(event.value, frame.size));
  if (const auto header = wire::take<wire::Frame>(bytes)) {
    if (const auto found = sessions_.find(header->token); found != sessions_.end()) {
      Session& session = *found->second;
      within(session, [&] { session.on_frame(*header, bytes); });
    }
  }
  if (!frame.home->is_open()) return;
  Lane& lane = frame.home->lane();
  if (event.type == Event::Type::failed) ++resources_.rails[lane.rail()].counters.errors;
  lane.submit(frame, *frame.route);
}

void Progress::on_written(uint64_t stamp_bits) {
  const wire::Stamp stamp = wire::Stamp::unpack(stamp_bits);
  Part* part = resources_.parts.at(stamp.ticket);
  if (part == nullptr) return;
  Receiver& receiver = receiver_of(*part);
  Session& session = receiver.session();
  within(session, [&] {
    if (!receiver.on_written(*part, stamp)) session.reject("stamp");
  });
}

// Closing a station yields events, which let links settle, which lets others join: hence the loop.
void Progress::tend() {
  for (auto& line : switchboard_.take_arrivals()) session_on(std::move(line), "unknown");
  do {
    resources_.needs_tending = false;
    const Time now = resources_.clock.tick();
    handle_events();
    for (const auto& entry : sessions_) within(*entry.second, [&] { entry.second->tend(now); });
    flusher_.tend(now);
    for (Rail& rail : resources_.rails) rail.sweep();
    close_stations(now);
    active_ |= resources_.needs_tending;
  } while (resources_.needs_tending);
  std::erase_if(sessions_, [](const auto& entry) { return entry.second->finished(); });
}

void Progress::close_stations(Time now) {
  for (Rail& rail : resources_.rails) {
    const std::vector<Station*> due = rail.due_stations(now);
    if (due.empty()) continue;
    if (rail.nic().needs(FI_MR_ENDPOINT)) resources_.regions.unbind(rail);
    rail.close(due);
    resources_.needs_tending = true;
  }
}

bool Progress::lacks_station(Time now) const {
  return now >= reopen_at_ && std::ranges::any_of(resources_.rails, [](const Rail& rail) {
           return rail.shares_station() && rail.shared_station() == nullptr;
         });
}

void Progress::open_stations() {
  reopen_at_ = resources_.clock.now() + 1s;
  std::exception_ptr failure;
  for (Rail& rail : resources_.rails) {
    try {
      if (rail.shares_station() && rail.shared_station() == nullptr) open_station(rail);
    } catch (const Error&) {
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
  reopen_at_ = {};
}

void Progress::open_station(Rail& rail) {
  Station& station = rail.open_station(rail.first_lane(), true, resources_.traffic_class);
  try {
    if (rail.nic().gpu.direct) station.route_to_self();
    if (rail.nic().needs(FI_MR_ENDPOINT)) resources_.regions.bind(rail);
  } catch (const Error&) {
    rail.retire(station, resources_.clock.now());
    close_stations(resources_.clock.now());
    throw;
  }
}

}  // namespace weft
