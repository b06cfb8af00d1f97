// What torchrun, mpirun, mpiexec or srun has told this process. No MPI library is involved.
#pragma once

#include <optional>

#include "tools/command.h"
#include "tools/team/meet.h"

namespace weft {

// The rank, size, job and, where it can be told, the root. Empty unless there are several ranks.
std::optional<Meeting> launcher_meeting();

inline constexpr size_t most_ranks = 1 << 16;

// --root, --ranks and --rank, for a command that runs on several hosts.
class MeetingOptions {
 public:
  void add_to(std::vector<Option>& options);
  bool given() const { return ranks_ != 0 || names_a_place(); }
  bool names_a_place() const { return !root_.empty() || rank_ != most_ranks; }
  // 0 unless it is given.
  size_t ranks() const { return ranks_; }
  // What is typed counts for more than what a launcher says. Throws if something is missing.
  Meeting applied_to(const std::optional<Meeting>& launched) const;

 private:
  std::string root_;
  size_t ranks_ = 0;
  size_t rank_ = most_ranks;
};

}  // namespace weft
