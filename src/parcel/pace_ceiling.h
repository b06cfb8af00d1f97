// The slowest that a wire may be taken to be, when deciding how hard to compress.
//
// A path's measured pace includes the time for which the threads at its ends were coding. Taken for
// the wire's, it would call for more coding, which would slow the path further. So the ceiling is
// only what coding cannot explain, or the NIC's own speed, and what was proved earlier fades.
#pragma once

#include <algorithm>
#include <limits>

#include "link/path_estimate.h"

namespace weft {

class PaceCeiling {
 public:
  // Nanoseconds a byte. It is infinite until the path has been loaded for a while.
  double value() const { return ceiling_; }

  // `loaded` and `coding` are sums from the start. `rated` is the NIC's pace, or 0.
  void update(const PathEstimate::Throughput& loaded, Time coding, double rated) {
    if (loaded.bytes < loaded_.bytes || loaded.time < loaded_.time) {  // a path has gone
      loaded_ = loaded;
      coding_ = coding;
    }
    const PathEstimate::Throughput window = loaded.since(loaded_);
    if (window.time < shortest_window || window.bytes == 0) return;
    const Time unexplained = window.time - (coding - coding_);
    const double proved =
        static_cast<double>(unexplained.count()) / static_cast<double>(window.bytes);
    const double earlier = loaded_.bytes > 0 ? fading * ceiling_ : 0;
    ceiling_ = std::min(std::max({proved, rated, earlier, least}), 1e9 / window.rate());
    loaded_ = loaded;
    coding_ = coding;
  }

 private:
  static constexpr Time shortest_window = 10ms;
  static constexpr double fading = 0.875;
  static constexpr double least = 0.01;

  PathEstimate::Throughput loaded_;
  Time coding_{};
  double ceiling_ = std::numeric_limits<double>::infinity();
};

}  // namespace weft
