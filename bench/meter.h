// A meter times one transport. Each has a process of its own, which starts once and then waits for
// requests, so that contenders can take turns at every point without paying NCCL's start-up again.
// On one machine that process holds every rank. On real hosts each rank has a process.
//
// The requests and replies are lines of text on `meter_descriptor`:
//
//                                      loaded <NCCL's id, from rank 0>      on real hosts only
//   <NCCL's id>                        ready <description>
//   <op> <bytes> <seconds> <expected>  timed <seconds each> <cores a rank> <idle cores>
//                                      failed <cause>
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "point.h"
#include "tools/tensors.h"
#include "tools/wire/shape.h"

namespace weft::bench {

inline constexpr int meter_descriptor = 3;

class Hosts;

// A rank on a real host.
struct Seat {
  size_t rank = 0;
  size_t gpu = 0;
};

struct MeterOptions {
  size_t ranks = 2;
  size_t cpus_per_rank = 0;  // 0: no limit
  size_t streams = 0;        // of plain sockets; 0: measure NCCL
  unsigned cpu_share = 0;    // of a rank on a real host
  size_t largest_bytes = 0;
  std::optional<WireShape> wire;  // without one, loopback
  std::optional<Seat> seat;       // without one, every rank
  Contents contents = Contents::random;
  std::string nccl;
  std::string plugin;   // see Setup
  std::string network;  // likewise
  std::string log_prefix;
};

struct Turn {
  Point point;
  double duration = 0;
  // The seconds that an operation took in the point's previous turn, or 0. Ranks that are processes
  // work out from this how many operations they all make.
  double expected = 0;
};

struct Sample {
  double seconds = 0;  // of one operation
  double cores = 0;    // for each rank
};

class Meter {
 public:
  virtual ~Meter() = default;
  virtual std::string describe() const = 0;
  // Repeats the operation for about the turn's duration. Throws if its result is wrong.
  virtual Sample measure(const Turn& turn) = 0;
};

std::unique_ptr<Meter> make_rank_meter(const MeterOptions& options);
std::unique_ptr<Meter> make_thread_meter(const MeterOptions& options, const Hosts& hosts);
std::unique_ptr<Meter> make_socket_meter(const MeterOptions& options, const Hosts& hosts);

// The life of a meter's process.
[[noreturn]] void serve(const MeterOptions& options);
// Sends a reply, and returns the next request.
std::string answer(const std::string& reply);
// Reports the cause and ends that process, whatever its other threads are waiting for.
[[noreturn]] void give_up(std::string_view cause);

}  // namespace weft::bench
