// Who a process is, in the words of the people who run the job.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>

namespace weft {

inline constexpr size_t longest_name = 64;  // of a host or a job

// Its texts are printable ASCII.
struct Identity {
  std::string host;
  uint32_t pid = 0;
  int32_t rank = -1;  // -1 if no launcher has said
  std::string job;    // empty likewise

  // What tells processes apart.
  using Key = std::tuple<std::string, uint32_t, int32_t>;
  Key key() const { return {host, pid, rank}; }

  // Like "node7 (pid 4711), rank 37 of job 8812". Scripts look for the part before the comma.
  std::string text() const;
  // Like "rank 37 on node7", or "pid 4711 on node7".
  std::string name() const;
};

std::string own_host_name();
// The rank and the job are those of torchrun, Open MPI, PMIx, PMI or Slurm.
Identity own_identity();

}  // namespace weft
