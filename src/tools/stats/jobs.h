// Asks the running processes of this host for their reports.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "report/report.h"

namespace weft {

struct RailCounter {
  const char* key;
  const char* meaning;
  uint64_t RailReport::*member;
};

inline constexpr std::array<RailCounter, 5> rail_counters = {{
    {"sent_bytes", "Bytes sent", &RailReport::sent_bytes},
    {"received_bytes", "Bytes received", &RailReport::received_bytes},
    {"retries", "Operations that the provider asked to have posted again", &RailReport::retries},
    {"errors", "Operations that failed", &RailReport::errors},
    {"failovers", "Times that a link was given up and its work moved", &RailReport::failovers},
}};

struct RailKey {
  std::string device;
  std::string rail;
  std::string provider;

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the generated code
  auto operator<=>(const RailKey&) const = default;
};

struct AwaitKey {
  std::string device;
  std::string host;
  uint64_t pid = 0;
  std::string phase;

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the generated code
  auto operator<=>(const AwaitKey&) const = default;
};

using RailCounts = std::array<uint64_t, rail_counters.size()>;

// A device's payload beside what its rails carried for it, summed over its shards.
struct Payload {
  Packing packing;
  uint64_t sent = 0;
  uint64_t received = 0;
  uint64_t sent_on_wire = 0;
  uint64_t received_on_wire = 0;
};

// One process. All its text is printable ASCII. Copies of the library in it are taken together.
struct Job {
  std::string program;
  bool replied = true;  // a stopped process does not
  SteadyClock::time_point asked;
  Report report;

  // It has replied, and none of its devices is stuck.
  bool answered() const;
  // Those of which no shard is stuck. The sums of any other would seem to have fallen.
  std::set<std::string> whole_devices() const;
  std::map<RailKey, RailCounts> rails() const;      // of those
  std::map<std::string, Payload> payloads() const;  // of those, by device
  std::map<AwaitKey, const PeerReport*> awaited() const;
};

using Jobs = std::map<int, Job>;  // by process id

// The user's own processes, or for root everyone's. One that does not reply keeps the rank and the
// job that it had `before`.
Jobs ask_jobs(const Jobs& before = {});

std::vector<Dump> dumps_of(const Jobs& before, const Jobs& now);

}  // namespace weft
