#include "inquiry/watch.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <ctime>

#include "base/log.h"
#include "host/thread.h"
#include "inquiry/holdups.h"
#include "inquiry/judge.h"
#include "inquiry/query.h"
#include "report/operation_log.h"

namespace weft {
namespace {

using diagnosis::Finding;

constexpr Time longest_pace = 250ms;
constexpr Time longest_check_gap = 2s;
// A process that is not the speaker looks this seldom whether it has become so.
constexpr int checks_to_a_look = 15;
// Checks take at most this part of the time, however large the job.
constexpr int pause_to_a_check = 100;
// So that a slow checkpoint does not fill the log in a run of weeks.
constexpr unsigned stalls_to_a_warning_doubling = 4;
// What the speaker holds of each communicator, over all of its ranks.
constexpr size_t operations_gathered = 1 << 17;

// The least of these speaks: the size of a process's largest communicator, negated, its rank there,
// and that communicator's id.
using Standing = std::tuple<int32_t, int32_t, uint64_t>;

Time thread_cpu_time() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1s + Time(time.tv_nsec);
}

Standing standing_of(const Dump& dump) {
  Standing best{};
  for (const CommunicatorReport& it : dump.now.communicators) {
    if (!it.closed) best = std::min(best, {-it.ranks, it.rank, it.id});
  }
  return best;
}

bool first_is_speaker(const std::vector<Dump>& dumps) {
  return !dumps.empty() && std::ranges::min_element(dumps, {}, standing_of) == dumps.begin();
}

// One fault holds up several operations, so a stall lasts for as long as the one that was named.
bool is_still_awaited(const diagnosis::Groups& groups, const Finding::Scene& scene) {
  return std::ranges::any_of(find_holdups(groups, Time{}), [&](const diagnosis::Holdup& it) {
    return it.operation->number == scene.number && it.operation->call == scene.call &&
           it.waiter().now->id_text() == scene.communicator_id;
  });
}

diagnosis::Findings judge_unasked(const std::vector<Dump>& dumps, Time patience,
                                  const std::optional<Finding::Scene>& last_stall) {
  std::vector<diagnosis::Sighting> sightings;
  sightings.reserve(dumps.size());
  for (const Dump& dump : dumps) sightings.push_back({&dump.now.who, &dump.now});
  const diagnosis::Groups groups(sightings);
  diagnosis::Findings findings = find_disagreements(groups);
  if (!findings.empty() || (last_stall && is_still_awaited(groups, *last_stall))) return findings;
  return find_stall(groups, patience);
}

}  // namespace

Watch::Watch(const Settings& settings)
    : settings_(settings),
      wakeup_(eventfd(0, EFD_CLOEXEC), "make an eventfd"),
      gap_(std::clamp<Time>(settings.stall_report / 4, longest_pace, longest_check_gap)),
      next_check_(SteadyClock::now() + gap_),
      patience_(settings.stall_report) {
  stand_in_for_the_monitor();
  thread_ = start_thread("weft-watch", [this] { run(); });
}

Watch::~Watch() {
  stopping_ = true;
  eventfd_write(wakeup_.get(), 1);
  thread_.join();
}

void Watch::run() {
  for (Time pace{}; !stopping_;) {
    pollfd sources[] = {{wakeup_.get(), POLLIN, 0},
                        {stats_ ? stats_->descriptor() : -1, POLLIN, 0}};
    poll(sources, std::size(sources), static_cast<int>(pace / 1ms));
    pace = longest_pace;
    const bool served = fenced([&] {
      stand_in_for_the_monitor();
      if (stats_) pace = std::min(pace, stats_->serve(sources[1].revents != 0));
      if (!stopping_ && settings_.stall_report > Time{}) start_check_if_due();
    });
    // A caller that cannot be accepted, for lack of descriptors, keeps the listener readable.
    if (!served) poll(sources, 1, static_cast<int>(longest_pace / 1ms));
  }
  if (checker_.joinable()) checker_.join();
  if (stats_) stats_->finish();
}

// The job does not depend on its watch, so a failure is no warning, and only the first is logged.
bool Watch::fenced(const std::function<void()>& body) {
  try {
    body();
    return true;
  } catch (const std::exception& error) {
    if (!has_failed_.exchange(true)) log::info("Stalls may go unreported: {}", error.what());
    return false;
  }
}

// The network may start or end between two communicators.
void Watch::stand_in_for_the_monitor() {
  if (stats_ && StatsServer::count() > 1) stats_.reset();
  if (StatsServer::count() == 0)
    stats_.emplace(settings_, [] { return std::vector<DeviceReport>(); });
}

void Watch::start_check_if_due() {
  if (SteadyClock::now() < next_check_.load()) return;
  if (checker_.joinable()) checker_.join();
  const std::lock_guard starting(start_mutex_);
  next_check_ = SteadyClock::now() + checks_to_a_look * gap_;  // in case no thread can be had
  checker_ = start_thread("weft-check", [this] {
    const std::lock_guard started(start_mutex_);
    Time pause = checks_to_a_look * gap_;
    const Time began = thread_cpu_time();
    fenced([&] { pause = check() ? gap_ : pause; });
    next_check_ =
        SteadyClock::now() + std::max(pause, pause_to_a_check * (thread_cpu_time() - began));
  });
  next_check_ = SteadyClock::time_point::max();
}

bool Watch::check() {
  std::vector<Dump> dumps = ask_own_host(stopping_);
  if (!first_is_speaker(dumps)) return dumps.empty();
  const auto [minus_ranks, rank, id] = standing_of(dumps.front());
  if (minus_ranks > -2) return true;
  Query query({.most_operations = std::clamp<size_t>(operations_gathered / -minus_ranks, 8,
                                                     OperationLog::most_reported),
               .network = false});
  query.start_from(dumps);
  if (query.has_contacts() && rank != 0) return false;
  std::ranges::move(query.ask(Query::usual_patience, stopping_), std::back_inserter(dumps));
  if (stopping_ || !first_is_speaker(dumps)) return false;
  for (const Finding& finding : judge_unasked(dumps, patience_, last_stall_)) {
    if (!finding.scene) continue;
    // Every host of a larger job sees its ranks wait, but few see a rank that they wait for.
    const bool is_news = finding.kind != Finding::Kind::unknown || !finding.scene->awaited.empty();
    if ((is_news || rank == 0) && speak(finding)) break;
  }
  return true;
}

// Returns whether this is the finding that stands for the job's present trouble.
bool Watch::speak(const Finding& finding) {
  const Finding::Scene& scene = *finding.scene;
  const bool disagreement = finding.kind == Finding::Kind::mismatch || scene.expected;
  if (disagreement) {
    if (!disputed_.insert(scene.communicator_id).second) return false;
  } else {
    last_stall_ = scene;
    if (++stalls_ % stalls_to_a_warning_doubling == 0) patience_ *= 2;
  }
  // A wait of unknown cause may well be for a checkpoint.
  const char* heading = disagreement                             ? "Ranks disagree"
                        : finding.kind == Finding::Kind::unknown ? "A long wait"
                                                                 : "The job has stalled";
  std::string line = format("{}: {}{}.", heading, finding.summary,
                            scene.awaited.empty() ? "" : " for " + scene.awaited);
  for (const std::string& evidence : finding.evidence) line += format(" {}.", evidence);
  log::warn("{} `weft why` on this host gives the present state", line);
  return true;
}

}  // namespace weft
