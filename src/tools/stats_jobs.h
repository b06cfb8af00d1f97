// The reports of the user's running processes, as host/presence.h describes them.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <map>
#include <string>

#include "base/clock.h"

namespace weft {

struct CounterName {
  const char* key;
  const char* meaning;
};

// In the order of the report.
inline constexpr std::array<CounterName, 5> counter_names = {{
    {"sent_bytes", "Bytes sent"},
    {"received_bytes", "Bytes received"},
    {"retries", "Operations that the provider asked to have posted again"},
    {"errors", "Operations that failed"},
    {"failovers", "Times that a link was given up and its work moved"},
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

using RailCounts = std::array<uint64_t, counter_names.size()>;

// All its text is printable ASCII. Copies of the library in one process are taken together.
struct Job {
  std::string program;
  bool answered = true;  // a stopped process does not, nor one with a stuck device
  SteadyClock::time_point asked;
  std::map<RailKey, RailCounts> rails;
  std::map<AwaitKey, uint64_t> silent_milliseconds;
};

using Jobs = std::map<int, Job>;  // by process id

Jobs ask_jobs();

}  // namespace weft
