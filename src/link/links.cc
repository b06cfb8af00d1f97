#include "link/links.h"

#include <algorithm>

namespace weft {

void Links::lay_out(uint64_t their_token, const Region* ring, Cipher* cipher) {
  context_.cipher = cipher;
  context_.their_token = their_token;
  context_.ring = ring;
  add_paths(context_.agreement.preferred_pairs);
}

void Links::add_other_paths() { add_paths(context_.agreement.pairs.size()); }

void Links::add_paths(size_t count) {
  const Agreement& agreement = context_.agreement;
  for (unsigned index = paths_.size(); index < count; ++index) {
    const unsigned number =
        index == 0 ? 0 : paths_.back().lead->index() + 1 + paths_.back().pair.bulk_links();
    const RailPair& pair = agreement.pairs[index];
    const bool timed = agreement.preferred_pairs > 1 || pair.bulk_links() > 0;
    Path& path = paths_.emplace_back(Path{index,
                                          pair,
                                          index < agreement.preferred_pairs,
                                          rails_[pair.ours],
                                          {pair.their_address},
                                          {context_.clock, timed, pair.local}});
    path.lead = by_index_.at(number) = &links_.emplace_back(context_, number, path, 0);
  }
  list_leads();
}

Link& Links::bulk_link(Path& path, unsigned place) {
  const unsigned number = path.lead->index() + place;
  Link*& link = by_index_.at(number);
  if (link != nullptr) return *link;
  const unsigned inline_links = path.pair.inline_links;
  const unsigned lane = place <= inline_links ? 0 : path.rail.worker_lane(place - inline_links - 1);
  return *(link = &links_.emplace_back(context_, number, path, lane));
}

void Links::list_leads() {
  leads_.clear();
  for (const Path& path : paths_) {
    if (path.preferred || path.lead->up()) leads_.push_back(path.lead);
  }
}

Time Links::timeout(Time base) const {
  Time longest = base;
  for (const Link* lead : leads_) longest = std::max(longest, lead->path().estimate.timeout(base));
  return longest;
}

size_t Links::window() const {
  size_t window = 0;
  for (const Link* lead : leads_) window += lead->path().estimate.window();
  return window;
}

bool Links::on_state(const wire::LinkState& state, wire::Bytes address) {
  if (paths_.empty() || address.size() > 2 * largest_address) return false;
  const auto place_on = [&](const Path& path) { return state.link - path.lead->index(); };
  if (state.link > paths_.back().lead->index() + paths_.back().pair.bulk_links()) add_other_paths();
  for (Path& path : paths_) {
    if (place_on(path) > path.pair.bulk_links()) continue;
    bulk_link(path, place_on(path)).on_state(state, address);
    return true;
  }
  return false;
}

void Links::withdraw_exposed() {
  for (Link& link : links_) {
    if (link.exposed()) link.withdraw();
  }
}

void Links::withdraw(const Path& path) {
  for (Link& link : links_) {
    if (&link.path() == &path) link.withdraw();
  }
}

void Links::leave() {
  leaving_ = true;
  for (Link& link : links_) link.withdraw();
}

void Links::abandon() {
  context_.abandoned = true;
  leave();
}

bool Links::peer_has_left_all() const {
  return std::ranges::all_of(links_, &Link::peer_has_closed);
}

bool Links::any_in(Link::Phase phase) const {
  return std::ranges::any_of(links_, [&](const Link& link) { return link.phase() == phase; });
}

bool Links::other_path_is_up(const Path& path) const {
  return std::ranges::any_of(
      paths_, [&](const Path& other) { return &other != &path && other.lead->up(); });
}

bool Links::has_load() const {
  return std::ranges::any_of(paths_, [](const Path& path) { return path.estimate.load() > 0; });
}

bool Links::receives_rest(Time since) const {
  return std::ranges::any_of(links_, [&](const Link& link) { return link.receives_rest(since); });
}

std::string Links::describe() const {
  std::string failures;
  for (const Link& link : links_) {
    if (link.last_failure().empty() || link.up() || !link.leads()) continue;
    const Path& path = link.path();
    failures += failures.empty()
                    ? format("last failure, on {}", path.rail.nic().name)
                    : format("; on {} to its NIC {}", path.rail.nic().name, path.pair.theirs);
    failures += ": " + link.last_failure();
  }
  return format("rail {}{}", rails_.name(), failures.empty() ? "" : " (" + failures + ")");
}

DrainingLinks::DrainingLinks(Links& links) {
  for (const Link& link : links) {
    if (link.phase() == Link::Phase::draining) links_.emplace_back(&link, link.epoch());
  }
}

bool DrainingLinks::drained() const {
  return std::ranges::none_of(links_, [](const auto& entry) {
    return entry.first->phase() == Link::Phase::draining && entry.first->epoch() == entry.second;
  });
}

}  // namespace weft
