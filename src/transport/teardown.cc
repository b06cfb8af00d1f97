#include "transport/teardown.h"

#include <algorithm>
#include <thread>

namespace weft {
namespace {

// How long a close waits for the peer to acknowledge, before it turns to the line.
constexpr Time time_to_linger = 200ms;
constexpr Time time_for_failover = 2500ms;

}  // namespace

// Every wait that has no `patience` is bounded by the deadlines of draining links.
void Teardown::wait(const std::function<bool()>& over, Time patience) {
  const auto start = SteadyClock::now();
  for (Time waited{}; !over() && waited < patience; waited = SteadyClock::now() - start) {
    progress_.tend();
    if (over()) return;
    lock_.unlock();
    std::this_thread::yield();
    if (waited >= 200us) std::this_thread::sleep_for(100us);
    lock_.lock();
  }
}

void Teardown::abort(Connection& connection) {
  connection.hang_up();
  progress_.flush();
  if (connection.revoke()) {
    // A link that has drained once is enough, whatever it has gone through since.
    std::vector<std::pair<const Link*, uint32_t>> draining;
    for (const Link& link : connection.session().links()) {
      if (link.phase() == Link::Phase::draining) draining.emplace_back(&link, link.epoch());
    }
    wait([&] {
      return std::ranges::none_of(draining, [](const auto& entry) {
        return entry.first->phase() == Link::Phase::draining &&
               entry.first->epoch() == entry.second;
      });
    });
  }
  connection.drop_transfers();
}

void Teardown::deregister(Connection& connection, Region& region) {
  const auto times = std::ranges::count(connection.regions, &region);
  if (times == 0) {
    throw Error(Status::invalid_argument, "The memory handle was not registered on this comm");
  }
  if (times == 1 && region.busy() && connection.uses(region)) abort(connection);
  release(connection, region);
}

// A comm may use a region that was registered through another.
void Teardown::release(Connection& holder, Region& region) {
  while (region.busy() && RegionCache::last_holder(region)) {
    progress_.flusher().abandon(nullptr, &region);
    if (Connection* user = find_user(region)) {
      ++user->pins;
      abort(*user);
      --user->pins;
    }
    wait([&] { return !progress_.flusher().reading(nullptr, &region); });
  }
  holder.regions.erase(std::ranges::find(holder.regions, &region));
  resources_.regions.release(region);
}

Connection* Teardown::find_user(const Region& region) const {
  for (const auto& [token, session] : progress_.sessions()) {
    for (Connection* connection : session->connections()) {
      if (connection->uses(region)) return connection;
    }
  }
  return nullptr;
}

void Teardown::close(Connection& connection) {
  abort(connection);
  Flusher& flusher = progress_.flusher();
  flusher.abandon(&connection, nullptr);
  wait([&] { return !flusher.reading(&connection, nullptr); });
  flusher.drop(connection);
  while (!connection.regions.empty()) release(connection, *connection.regions.back());

  Session& session = connection.session();
  const auto delivered = [&] {
    return session.failed() || session.control().safe_until(connection.owed_until());
  };
  wait(delivered, time_to_linger);
  if (!delivered()) session.control().spill();
  wait([&] { return connection.pins == 0; });
  session.remove(connection);
}

void Teardown::say_farewell() {
  const auto& sessions = progress_.sessions();
  for (const auto& [token, session] : sessions) {
    if (!session->failed()) session->control().spill();
  }
  // The line may have died with a rail, and be as slow to recover as the links are.
  const auto settled = [](const auto& entry) {
    Session& session = *entry.second;
    return session.failed() || session.control().outbox().acknowledged() >= session.owed_until;
  };
  wait([&] { return std::ranges::all_of(sessions, settled); }, time_for_failover);

  // Some providers cannot close an endpoint to which peers are still sending.
  if (!resources_.plan.rails.front().quirks->drain_before_close) return;
  for (const auto& [token, session] : sessions) session->links().leave();
  const auto hushed = [](const auto& entry) {
    return entry.second->failed() || entry.second->links().peer_has_left_all();
  };
  wait([&] { return std::ranges::all_of(sessions, hushed); }, drain_time);
}

}  // namespace weft
