// A session's links: which there are, when each joins, and what the log says about them.
#pragma once

#include <deque>

#include "transport/link.h"

namespace weft {

class Links {
 public:
  explicit Links(Session& session) : session_(session) {}

  void lay_out(const Terms& terms);

  auto begin() { return links_.begin(); }
  auto end() { return links_.end(); }
  // Null for an index out of range.
  Link* at(size_t index) { return index < by_index_.size() ? by_index_[index] : nullptr; }
  const std::vector<Link*>& leads() const { return leads_; }
  // Those on which this end places chunks.
  const std::vector<Link*>& bulk() const { return bulk_; }

  // Links for bulk data join only after the first call.
  void want_bulk();
  void tend(Time now);
  // Takes every link down for good.
  void leave();
  bool peer_has_left_all() const;

  bool any_in(Link::Phase phase) const;
  bool other_path_is_up(const Path& path) const;
  // Why we cannot open an endpoint, while that leaves no link at all.
  const std::string& trouble() const { return trouble_; }
  // Forgets that trouble, and tries again at once.
  void retry_now();
  // The rails, with the last failure that was seen on any.
  std::string describe() const;

 private:
  bool wanted(const Link& link, Time now) const;
  void join(Link& link, Time now);
  void on_fault(Link& link, const std::string& why, Time now);
  void on_return(Path& path, Time now);

  Session& session_;
  std::deque<Path> paths_;
  std::deque<Link> links_;
  std::vector<Link*> by_index_;
  std::vector<Link*> leads_;
  std::vector<Link*> bulk_;
  bool bulk_wanted_ = false;
  bool leaving_ = false;
  std::string trouble_;
  bool trouble_reported_ = false;
};

}  // namespace weft
