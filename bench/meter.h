// A meter times one transport. Each has a process of its own, which starts once and then waits for
// requests, so that contenders can take turns at every point without paying NCCL's start-up again.
//
// The requests and replies are lines of text on `meter_descriptor`:
//
//                           ready <description>
//   <op> <bytes> <seconds>  timed <seconds an operation> <cores a rank> <cores while idle>
//                           failed <cause>
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "point.h"
#include "tools/wire/shape.h"

namespace weft::bench {

inline constexpr int meter_descriptor = 3;

class Hosts;

struct MeterOptions {
  unsigned ranks = 2;
  unsigned cpus_per_rank = 0;  // 0: no limit
  unsigned streams = 0;        // of plain sockets; 0: measure NCCL
  size_t largest_bytes = 0;
  std::optional<WireShape> wire;  // without one, loopback
  std::string nccl;
  std::string plugin = "none";
  std::string log_prefix;
};

struct Sample {
  double seconds = 0;  // of one operation
  double cores = 0;    // for each rank
};

class Meter {
 public:
  virtual ~Meter() = default;
  virtual std::string describe() const = 0;
  // Repeats the operation for about `duration` seconds. Throws if its result is wrong.
  virtual Sample measure(Point point, double duration) = 0;
};

std::unique_ptr<Meter> make_nccl_meter(const MeterOptions& options, const Hosts& hosts);
std::unique_ptr<Meter> make_socket_meter(const MeterOptions& options, const Hosts& hosts);

// Where a rank's copy of NCCL logs.
std::string rank_log(const std::string& log_prefix, unsigned rank);

// The life of a meter's process.
[[noreturn]] void serve(const MeterOptions& options);
// Reports the cause and ends that process, whatever its other threads are waiting for.
[[noreturn]] void give_up(std::string_view cause);

}  // namespace weft::bench
