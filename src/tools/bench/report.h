// The runs of `weft bench`, as medians, spreads and ratios.
#pragma once

#include "tools/bench/trials.h"
#include "tools/wire/check.h"

namespace weft {

class BenchReport {
 public:
  BenchReport(std::vector<std::string> plugins, Contents contents)
      : plugins_(std::move(plugins)), contents_(contents) {}

  void set_wire(WireCheck wire) { wire_ = std::move(wire); }
  void add(size_t plugin, const Figure& figure);

  void print_plain() const;
  void print_json() const;

 private:
  struct Series {
    std::string name;
    std::string unit;
    std::vector<std::vector<double>> runs;  // for each plugin; none where it failed

    // Of the medians, to the first plugin's. Empty where either is missing, or that one is zero.
    std::optional<double> ratio(size_t plugin) const;
  };

  std::vector<std::string> plugins_;
  Contents contents_;
  std::optional<WireCheck> wire_;
  std::vector<Series> series_;
};

}  // namespace weft
