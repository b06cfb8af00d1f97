// The links to one peer: which there are, when each joins, and what the log says about them.
//
// The agreement ranks every pair of rails. The preferred pairs are joined at once. The others,
// those of standby rails among them, are tried only while preferred ones fail, and left again when
// these return.
#pragma once

#include <deque>

#include "link/link.h"
#include "link/link_budget.h"

namespace weft {

// The device's lock guards it.
class Links {
 public:
  Links(const Link::Common& common, Rails& rails, LinkBudget& budget, const Identity& peer)
      : common_(common), rails_(rails), budget_(budget), peer_(peer) {}
  ~Links() { budget_.change(bulk_held_, 0); }

  // Call it once the agreement is known.
  void lay_out(uint64_t their_token, const Region* ring);

  auto begin() { return links_.begin(); }
  auto end() { return links_.end(); }
  // Null for an index that does not exist, or not yet.
  Link* at(size_t index) const { return index < by_index_.size() ? by_index_[index] : nullptr; }
  // False for a malformed note.
  bool on_state(const wire::LinkState& state, wire::Bytes address);

  // Of the preferred paths, and of others that are up.
  const std::vector<Link*>& leads() const { return leads_; }
  // Those of the same paths on which this end places chunks.
  const std::vector<Link*>& bulk() const { return bulk_; }
  // Bulk links join only after a call, and leave when they have long been idle.
  void want_bulk();

  // Counts the pieces of our memory that the peer holds the keys to.
  void expose() { ++common_.exposed; }
  void conceal() { --common_.exposed; }
  // Withdraws every link over which the peer may reach that memory.
  void withdraw_exposed();

  // What the health check has found. A path that is in doubt has others tried in its place.
  void doubt(const Path& path, Time now);
  bool in_doubt(const Path& path) const { return paths_[path.index].doubted_at.has_value(); }
  void fail_path(const Path& path, std::string why);
  // It comes back only once it carries `bytes_per_second`.
  void relieve(const Path& path, std::string why, size_t bytes_per_second);
  void count_busy(const Path& path, Time time) { paths_[path.index].busy += time; }

  void tick(Time now);
  // Takes every link down for good.
  void leave();
  // The same, for a peer that can no longer be relied on.
  void abandon(bool has_ended);
  bool peer_has_left_all() const;

  // Whether every link is in use, or has no reason to join.
  bool settled() const;
  bool any_in(Link::Phase phase) const;
  bool other_path_is_up(const Path& path) const;
  // Why we cannot open an endpoint, while that leaves no link at all.
  const std::string& trouble() const { return trouble_; }
  // Forgets that trouble, and tries again at once.
  void retry_now();
  // The rails, with the last failure that was seen on any.
  std::string describe() const;
  std::vector<PathReport> report() const;

 private:
  struct PathEntry {
    Path path;
    bool preferred;
    bool wanted = preferred;
    std::optional<Time> doubted_at;
    size_t trial_bytes = 0;  // after it was found slow
    Time up_at{};
    unsigned flaps = 0;
    bool reported_down = false;
    uint64_t failovers = 0;
    Time busy{};
  };

  void add_paths(size_t count);
  void choose_paths();
  void withdraw_path(const Path& path);
  void list_links();
  bool places_chunks_on(const Link& link) const;
  void tick_lead(Link& lead, Time now);
  void tick_bulk(Link& link, Time now);
  void count_bulk_links();
  void join(Link& link, Time now);
  void on_fault(Link& link, const std::string& why, Time now);
  void on_working(PathEntry& entry, Time now);

  Link::Common common_;
  Rails& rails_;
  LinkBudget& budget_;
  const Identity& peer_;
  std::deque<PathEntry> paths_;
  std::deque<Link> links_;
  std::vector<Link*> by_index_;
  std::vector<Time> retry_at_;  // by link
  uint64_t initiated_ = 0;      // a bit for each link whose present round we began
  std::vector<Link*> leads_;
  std::vector<Link*> bulk_;
  size_t bulk_held_ = 0;
  Time laid_out_at_{};
  Time bulk_wanted_at_{};
  bool leaving_ = false;
  std::string trouble_;
  bool trouble_reported_ = false;
};

// The links that were draining at one moment.
class DrainingLinks {
 public:
  DrainingLinks() = default;
  explicit DrainingLinks(Links& links);

  // A link that has drained once is enough, whatever it has gone through since.
  bool drained() const;

 private:
  std::vector<std::pair<const Link*, uint32_t>> links_;
};

}  // namespace weft
