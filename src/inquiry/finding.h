// A conclusion about a job, and the words for it.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "report/communicator.h"
#include "report/identity.h"

namespace weft::diagnosis {

struct Finding {
  enum class Kind {
    lost,
    frozen,
    unreachable,
    rail_down,
    rail_slow,
    late,  // this and the kinds below are read from who waits for whom
    deadlock,
    skipped,
    mismatch,
    gpu_slow,
    gpu_stuck,
    healthy,
    unknown,
  };

  // A process at fault, as the communicator knows it.
  struct Culprit {
    std::string gpu;
    int32_t rank = -1;
  };

  // The operation that the finding is about.
  struct Scene {
    std::string communicator_id;
    std::string communicator_name;
    uint64_t number = 0;
    Call call;
    std::optional<Call> expected;   // what the others have called in its place
    std::vector<Culprit> culprits;  // one for each of `nodes`
    std::string
        awaited;  // in an `unknown`, the ranks that have not started it, if any has reported
  };

  Kind kind = Kind::unknown;
  std::string summary;
  std::vector<std::string> evidence;
  std::vector<size_t> nodes;  // those at fault
  std::string host;           // the one to look at, if there is one
  std::string rail;
  std::optional<Scene> scene;
};

using Findings = std::vector<Finding>;

// Like "0-3, 6".
std::string ranges_text(const std::set<int32_t>& numbers);
// Like "ranks 0-3 on node7". `first` is the name of the first of `all`.
std::string names_text(const std::string& first, const std::vector<const Identity*>& all);
std::string seconds_text(Time time);
std::string percent_text(double share);
// It is one of the values, and 0 if there are none.
double upper_median(std::vector<double> values);

}  // namespace weft::diagnosis
