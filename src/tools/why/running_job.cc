#include "tools/why/running_job.h"

#include <future>
#include <map>
#include <thread>

#include "inquiry/query.h"
#include "report/progress.h"
#include "tools/stats/jobs.h"

namespace weft {
namespace {

// A process that has stopped answering keeps the name that it had.
void pair_up(std::vector<Dump>& now, std::vector<Dump> before) {
  std::multimap<std::pair<std::string, uint32_t>, Report*> earlier;
  for (Dump& dump : before) {
    if (dump.answered) earlier.emplace(std::pair(dump.now.who.host, dump.now.who.pid), &dump.now);
  }
  for (Dump& dump : now) {
    const auto [first, last] = earlier.equal_range({dump.now.who.host, dump.now.who.pid});
    for (auto it = first; it != last; ++it) {
      Report& report = *it->second;
      if (dump.answered && report.run() != dump.now.run()) continue;
      if (!dump.answered) dump.now.who = report.who;
      keep_only_counters(report);
      dump.earlier = std::move(report);
      earlier.erase(it);
      break;
    }
  }
}

}  // namespace

std::vector<Dump> watch_job(const std::optional<std::string>& job, Time interval, Time timeout) {
  const Jobs before = ask_jobs();
  if (before.empty()) return {};
  std::vector<Dump> starts = dumps_of({}, before);
  std::erase_if(starts, [&](const Dump& dump) { return job && dump.now.who.job != *job; });
  Query query({});
  query.start_from(starts);
  const Cancel never = false;
  std::vector<Dump> far_before = query.ask(timeout, never);
  std::this_thread::sleep_for(interval);
  // A frozen process delays each of these, so the other hosts are asked meanwhile.
  auto near = std::async(std::launch::async, [&] { return dumps_of(before, ask_jobs(before)); });
  std::vector<Dump> far = query.ask(timeout, never);
  pair_up(far, std::move(far_before));
  std::vector<Dump> dumps = near.get();
  std::ranges::move(far, std::back_inserter(dumps));
  return dumps;
}

}  // namespace weft
