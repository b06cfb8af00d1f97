#include "link/bulk_links.h"

#include <algorithm>

#include "base/log.h"

namespace weft {
namespace {

constexpr Time longest_idle = 10s;
// After a fault the backoff grows fourfold, and after a link that never came up it is the longest.
constexpr Time first_backoff = 10ms;
constexpr unsigned most_backoffs = 4;
constexpr Time fault_memory = 30s;

uint64_t bit_of(const Link& link) { return uint64_t{1} << link.index(); }

Time backoff(unsigned faults) { return first_backoff * (1 << 2 * std::min(faults, most_backoffs)); }

}  // namespace

void BulkLinks::want(Time now) {
  if (now - std::exchange(wanted_at_, now) > longest_idle) observer_.request_tick();
}

void BulkLinks::want_workers(Time now) {
  if (now - std::exchange(workers_wanted_at_, now) > longest_idle) observer_.request_tick();
}

void BulkLinks::tick(Time now, uint64_t polls) {
  count_held();
  if (links_.leaving()) return;
  planned_ = 0;
  on_workers_ = false;
  const bool thread_is_taken = now - workers_wanted_at_ < longest_idle;
  for (Path& path : links_.paths()) {
    if (path.index == searches_.size()) searches_.emplace_back(path, tuning_.least_flows);
    if (path.pair.bulk_links() > 0 && path.lead->up()) {
      choose_flows(path, searches_[path.index].advance(now, polls, thread_is_taken), now);
    }
  }
  for (Link& link : links_) {
    if (!link.leads()) tick(link, states_[link.index()], now);
  }
}

// The flows of the last plan stay in use until one of the new plan's is up.
void BulkLinks::choose_flows(Path& path, const FlowSearch::Plan& plan, Time now) {
  on_workers_ |= plan.on_workers;
  if (now - wanted_at_ >= longest_idle) return path.flows.clear();
  const unsigned first = 1 + (plan.on_workers ? path.pair.inline_links : 0);
  bool any_up = false;
  for (unsigned place = first; place < first + plan.flows; ++place) {
    const Link& link = links_.bulk_link(path, place);
    planned_ |= bit_of(link);
    any_up |= link.takes_chunks();
  }
  if (!any_up && std::ranges::any_of(path.flows, &Link::takes_chunks)) return;
  path.flows.clear();
  path.flows.reserve(path.pair.bulk_links());
  for (unsigned place = first; place < first + plan.flows; ++place) {
    path.flows.push_back(&links_.bulk_link(path, place));
  }
}

void BulkLinks::tick(Link& link, State& state, Time now) {
  Link& lead = *link.path().lead;
  const bool never_came_up = state.awaits_peer && !link.active();
  state.awaits_peer &= link.active() && !link.up();
  if (never_came_up) state.retry_at = now + backoff(most_backoffs);
  if (const auto why = link.take_fault()) {
    state.faults = now - state.joined_at < fault_memory ? state.faults + 1 : 0;
    state.retry_at = std::max(state.retry_at, now + backoff(state.faults));
    // The lead of a dead rail may be idle and look well, so a bulk link's fault is the whole
    // path's. The end that knows the cause fails the lead, so that its warning can give it.
    if (link.failed_here() && state.was_up && lead.up()) lead.fail(*why);
  }
  state.was_up |= link.up();

  // The end that called for a link gives it back. The other cannot see all that it is used for.
  const bool needed = (planned_ & bit_of(link)) != 0;
  if (link.up() && state.initiated && !needed && !link.ledger().sending() &&
      now - std::max(link.progress_at(), link.received_at()) > longest_idle) {
    return link.withdraw();
  }
  if (!link.may_join() || !lead.up() || !(link.invited() || (needed && now >= state.retry_at))) {
    return;
  }
  if (budget_.allows(held_)) return join(link, state, now);
  if (link.invited()) link.decline();
  if (budget_.report_shortage()) {
    log::info("Some peers get fewer flows than they could use, to save descriptors");
  }
}

void BulkLinks::join(Link& link, State& state, Time now) {
  if (!link.path().rail.accepts_links()) return;
  state.initiated = state.awaits_peer = !link.invited();
  state.was_up = false;
  state.joined_at = now;
  try {
    link.join();
    count_held();
  } catch (const Error& error) {
    if (link.invited()) link.decline();
    if (!budget_.report_shortage()) return;
    log::warn("A link to {} cannot be opened, and will be tried again: {}", peer_.text(),
              error.what());
  }
}

void BulkLinks::count_held() {
  const size_t held = std::ranges::count_if(
      links_, [](const Link& link) { return !link.leads() && link.phase() != Link::Phase::idle; });
  budget_.change(std::exchange(held_, held), held);
}

}  // namespace weft
