// The paths and links to one peer. PathChoice says when the leads join, and BulkLinks the others.
#pragma once

#include <array>
#include <deque>
#include <vector>

#include "link/link.h"
#include "nic/rails.h"

namespace weft {

// While it lives, the peer holds the keys to some of our memory.
class Exposure {
 public:
  Exposure() = default;
  Exposure(Exposure&& other) noexcept : count_(std::exchange(other.count_, nullptr)) {}
  Exposure& operator=(Exposure other) noexcept {
    std::swap(count_, other.count_);
    return *this;
  }
  ~Exposure() {
    if (count_ != nullptr) --*count_;
  }

 private:
  friend class Links;
  explicit Exposure(size_t& count) : count_(&count) { ++count; }

  size_t* count_ = nullptr;
};

// The device's lock guards it.
class Links {
 public:
  Links(const Link::Context& context, Rails& rails) : context_(context), rails_(rails) {}

  // Call it once the agreement is known. It adds the preferred paths.
  void lay_out(uint64_t their_token, const Region* ring, Cipher* cipher);
  void add_other_paths();

  auto begin() { return links_.begin(); }
  auto end() { return links_.end(); }
  std::deque<Path>& paths() { return paths_; }
  // Null for an index that does not exist, or not yet.
  Link* at(size_t index) const { return index < by_index_.size() ? by_index_[index] : nullptr; }
  // It is made at the first call. The inline links have the first places, from 1 on.
  Link& bulk_link(Path& path, unsigned place);
  // False for a malformed note.
  bool on_state(const wire::LinkState& state, wire::Bytes address);

  // Of the preferred paths, and of others that are up.
  const std::vector<Link*>& leads() const { return leads_; }
  void list_leads();
  // `base`, stretched for the longest path.
  Time timeout(Time base) const;

  // The bytes that keep all paths busy for a round trip.
  size_t window() const;

  Exposure expose() { return Exposure(context_.exposures); }
  // Withdraws every link over which the peer may reach what is exposed.
  void withdraw_exposed();
  void withdraw(const Path& path);
  // Takes every link down for good.
  void leave();
  bool leaving() const { return leaving_; }
  // The same, for a peer that can no longer be relied on.
  void abandon();

  bool peer_has_left_all() const;
  bool any_in(Link::Phase phase) const;
  bool other_path_is_up(const Path& path) const;
  bool has_load() const;
  // As in Link.
  bool receives_rest(Time since) const;
  // The rails, with the last failure that was seen on any.
  std::string describe() const;

 private:
  void add_paths(size_t count);

  Link::Context context_;
  Rails& rails_;
  std::deque<Path> paths_;
  std::deque<Link> links_;
  std::array<Link*, wire::max_links> by_index_{};
  std::vector<Link*> leads_;
  bool leaving_ = false;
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
