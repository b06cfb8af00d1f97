// usage: profiler-costs
// Measures what the profiler costs the CPU for each collective, the memory of a full record, and
// how the time to judge a job grows with its ranks.
#include <algorithm>
#include <cstdlib>
#include <ctime>

#include "host/files.h"
#include "inquiry/judge.h"
#include "profiler/nccl.h"
#include "report/operation_log.h"
#include "tools/output.h"

namespace weft::test {
namespace {

// The least processor time of a few runs, in seconds.
double seconds_for(const auto& body) {
  double least = 1e9;
  for (int run = 0; run < 5; ++run) {
    const std::clock_t began = std::clock();
    body();
    least = std::min(least, static_cast<double>(std::clock() - began) / CLOCKS_PER_SEC);
  }
  return least;
}

size_t resident_kib() { return 4 * std::stoul(fields(read_line("/proc/self/statm"), " ").at(1)); }

void measure_calls() {
  constexpr int count = 200'000;
  constexpr int ranks = OperationLog::most_peers;
  setenv("WEFT_KERNEL_TIMES", "1", 1);
  NcclProfiler nccl(5, log_to_stderr);
  void* context = nccl.init(1, "", 2, 2, 0);
  std::vector<Task> group{{"AllReduce", 2, "ncclFloat32", 0, 1}};
  uint64_t stamp = 0;
  const double caller = seconds_for([&] {
    for (int i = 0; i < count; ++i) nccl.call(context, group);
  });
  const double both = seconds_for([&] {
    for (int i = 0; i < count; ++i) {
      nccl.call(context, group);
      const std::vector<void*> channels = nccl.start_kernel(context, group[0], ++stamp);
      nccl.stop_kernel(channels, ++stamp);
    }
  });
  print("A collective costs the caller {:.0f} ns, and the proxy thread {:.0f} ns",
        caller / count * 1e9, (both - caller) / count * 1e9);

  const size_t before = resident_kib();
  void* large = nccl.init(2, "", 2, ranks, 0);
  for (int peer = 1; peer < ranks; ++peer) {
    group = {{"Send", 1, "ncclInt8", peer}};
    nccl.call(large, group);
  }
  print("A record with {} peers takes {} KiB", ranks, resident_kib() - before);
  nccl.finalize(large);
  nccl.finalize(context);
}

// Groups of 6 within a world. One rank's host has stopped, so its group waits for it, and all the
// others wait for that group.
std::vector<Report> stalled_job(int ranks) {
  constexpr int group_size = 6;
  std::vector<Report> reports(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    reports[rank] = {{format("node{}", rank / group_size), 1, rank}, {}, 100s};
    const int group = rank / group_size;
    for (const bool is_world : {true, false}) {
      CommunicatorReport record{is_world ? 0U : group + 1U,
                                "",
                                is_world ? ranks : std::min(group_size, ranks - group * group_size),
                                is_world ? rank : rank % group_size,
                                "",
                                2,
                                true};
      const bool waits = rank != 7 && is_world == (group != 1);
      uint32_t digest = 0;
      for (uint64_t number = 1; number < OperationLog::most_reported + waits; ++number) {
        const Call call{Function::all_reduce, DataType::float32, 0, number % 4};
        const auto state = number == OperationLog::most_reported
                               ? RecordedOperation::State::running
                               : RecordedOperation::State::finished;
        record.operations.push_back(
            {call, number, digest = call.digest(digest), state, number * 1ms});
      }
      record.collectives = record.launched = record.operations.size();
      reports[rank].communicators.push_back(std::move(record));
    }
  }
  return reports;
}

double measure_judging(int ranks) {
  const std::vector<Report> reports = stalled_job(ranks);
  std::vector<diagnosis::Sighting> sightings;
  sightings.reserve(reports.size());
  for (const Report& report : reports) sightings.push_back({&report.who, &report});
  std::string verdict;
  const double seconds = seconds_for([&] {
    const diagnosis::Groups groups(sightings);
    find_disagreements(groups);
    find_slow_ranks(groups);
    verdict = find_stall(groups, 1s).at(0).summary;
  });
  print("{} ranks are judged in {:.1f} ms: {:.40}", ranks, seconds * 1e3, verdict);
  return seconds;
}

}  // namespace
}  // namespace weft::test

int main() {
  try {
    weft::test::measure_calls();
    const double small = weft::test::measure_judging(1638);
    weft::print("That is {:.1f} times as long", weft::test::measure_judging(16384) / small);
  } catch (const std::exception& error) {
    weft::complain(error.what());
    return 1;
  }
}
