// Shares a region among all who register the same memory.
//
// Only equal ranges share one. Were a small range served by a larger region, that region would
// outlive the rest of its memory, and hand stale pages to whoever is mapped there next.
#pragma once

#include <map>
#include <memory>

#include "nic/region.h"

namespace weft {

// The device's lock guards it. Regions are made and ended by the caller, without that lock.
class RegionCache {
 public:
  explicit RegionCache(bool enabled) : enabled_(enabled) {}

  // Adds a holder to a region that serves the request, if there is one.
  Region* share(const RegionRequest& request) {
    auto [entry, end] = entries_.equal_range(range_of(request));
    for (; enabled_ && entry != end; ++entry) {
      if (!entry->second.region->request().is_like(request)) continue;
      ++entry->second.holders;
      return entry->second.region.get();
    }
    return nullptr;
  }

  // The region has one holder.
  Region& add(std::unique_ptr<Region> region) {
    const Range range = range_of(region->request());
    return *entries_.emplace(range, Entry{std::move(region)})->second.region;
  }

  bool has_one_holder(const Region& region) { return find(region)->second.holders == 1; }

  // Hands the region back if that was its last holder.
  std::unique_ptr<Region> release(const Region& region) {
    const auto entry = find(region);
    if (--entry->second.holders > 0) return nullptr;
    return std::move(entries_.extract(entry).mapped().region);
  }

 private:
  using Range = std::pair<const std::byte*, size_t>;
  struct Entry {
    std::unique_ptr<Region> region;
    unsigned holders = 1;
  };
  using Entries = std::multimap<Range, Entry>;

  static Range range_of(const RegionRequest& request) {
    return {request.memory.data, request.memory.size};
  }

  Entries::iterator find(const Region& region) {
    auto entry = entries_.lower_bound(range_of(region.request()));
    while (entry->second.region.get() != &region) ++entry;
    return entry;
  }

  const bool enabled_;
  Entries entries_;
};

}  // namespace weft
