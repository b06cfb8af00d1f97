// NIC filters, written like NCCL_IB_HCA: [^][=]name[:port],...
//
// Names are prefixes, or whole names after '='. '^' keeps what the list does not match. Letter case
// counts, as it does to NCCL: enP2p1s0 is in PCI domain 2, and enp2s0 is on bus 2.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

class NicFilter {
 public:
  explicit NicFilter(std::string_view text);
  // Keeps all but the whole names in a list. A colon is part of the name here, as in eth0:1.
  static NicFilter all_but(std::string_view list);

  // Whether it names something, and has none of the slips that would quietly match nothing.
  bool well_formed() const { return well_formed_ && !patterns_.empty(); }
  // Everything passes an empty filter. A negative `port` matches any.
  bool passes(std::string_view name, int port = -1) const;

  // An entry that matches none of `names` as it is spelt then matches them in any letter case.
  NicFilter& forgive_case(const std::vector<std::string>& names);
  // The entries that match none of `names`.
  std::vector<std::string> unmatched(const std::vector<std::string>& names) const;

 private:
  struct Pattern {
    std::string name;
    std::optional<size_t> port;
    bool any_case = false;
  };

  void add(std::string_view name, std::optional<size_t> port);
  bool matches(const Pattern& pattern, std::string_view name) const;
  bool matches_any(const Pattern& pattern, const std::vector<std::string>& names) const;

  bool excludes_ = false;
  bool exact_ = false;
  bool well_formed_ = true;
  std::vector<Pattern> patterns_;
};

}  // namespace weft
