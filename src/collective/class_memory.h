// The class of path that a set of hosts had last, kept from job to job.
//
// It lies in `paths` within the user's directory for dumps. That has at most 256 small files, so
// one set of hosts may displace another.
#pragma once

#include <chrono>
#include <string>
#include <vector>

namespace weft::collective {

// A failure is no error: the hosts then go by what they measure.
class ClassMemory {
 public:
  // The order of the hosts does not matter.
  explicit ClassMemory(std::vector<std::string> addresses);

  // The class's round trip, or zero.
  std::chrono::microseconds recall() const;
  void keep(std::chrono::microseconds round_trip) const;

 private:
  std::string file_in(const std::string& store) const;

  uint64_t key_;
};

}  // namespace weft::collective
