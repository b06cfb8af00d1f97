#include "report/stats_server.h"

#include <pthread.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <filesystem>

#include "base/log.h"
#include "host/descriptor.h"
#include "host/presence.h"
#include "report/communicators.h"
#include "report/progress.h"
#include "report/text_form.h"

namespace weft {
namespace {

constexpr size_t most_callers = 16;
constexpr Time caller_patience = 10s;
constexpr Time longest_review_gap = 5s;
constexpr Time recovery_check_gap = 200ms;
constexpr Time exit_patience = 5s;
// So that a flapping rail or a slow checkpoint does not fill the disk in a run of weeks.
constexpr unsigned most_dumps = 16;
constexpr unsigned stalls_to_a_doubling = 4;

constinit std::atomic<int> servers = 0;

// Weft works without it, so a sandbox that forbids it is no error.
PrivateDescriptor announce_presence() {
  PrivateDescriptor listener(
      [] { return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); });
  sockaddr_un address;
  const socklen_t size = abstract_address(presence_name(), address);
  if (bind(listener.get(), reinterpret_cast<sockaddr*>(&address), size) != 0 ||
      listen(listener.get(), most_callers) != 0) {
    log::info("`weft stats` will not see this process: {}", errno_text(errno));
    return {};
  }
  return listener;
}

bool may_ask(int caller) {
  const std::optional<ucred> peer = peer_credentials(caller);
  return peer && (peer->uid == geteuid() || peer->uid == 0);
}

size_t count_peers(const Report& report, const auto& counts) {
  size_t count = 0;
  for (const DeviceReport& device : report.devices) {
    count += std::ranges::count_if(device.peers, counts);
  }
  return count;
}

bool ends_a_job(const RecordedEvent& event) {
  return event.kind == EventKind::lost || event.kind == EventKind::abort;
}

// Whether a device is stuck, a peer has been awaited for `stall`, or a path is not up.
bool is_in_trouble(const Report& report, Time stall) {
  const auto is_bad = [](const PathReport& path) { return path.state != PathState::up; };
  const auto is_troubled = [&](const PeerReport& peer) {
    return (stall > Time{} && peer.waits.unmoved >= stall) ||
           std::ranges::any_of(peer.paths, is_bad);
  };
  return is_stuck(report) || count_peers(report, is_troubled) > 0;
}

}  // namespace

StatsServer::StatsServer(const Settings& settings, Reporter reporter, Access access)
    : reporter_(std::move(reporter)),
      access_(std::move(access)),
      first_stall_(settings.stall_report),
      stall_(first_stall_),
      listener_(announce_presence()) {
  [[maybe_unused]] static const int once = pthread_atfork(nullptr, nullptr, [] { servers = 0; });
  ++servers;
  if (settings.dump_dir.empty()) return;
  std::error_code error;  // the program may change its directory later
  const std::filesystem::path absolute = std::filesystem::absolute(settings.dump_dir, error);
  writer_.emplace(error ? settings.dump_dir : absolute.string());
}

StatsServer::~StatsServer() { --servers; }

int StatsServer::count() { return servers; }

Time StatsServer::serve(bool readable) {
  if (writer_) {
    review();
    if (writer_->ready()) dump_if_requested();
    if (SteadyClock::now() >= next_recovery_check_) delete_dumps_if_recovered();
  }
  if (readable) admit();
  answer_callers();
  return !callers_.empty() ? 5ms : writer_ ? 100ms : 1s;
}

void StatsServer::finish() {
  try {
    if (!writer_ || !writer_->ready(exit_patience)) return;
    dump_if_requested();
    if (!writer_->ready(exit_patience)) return;
    delete_dumps_if_recovered(true);
    writer_->ready(exit_patience);
  } catch (const std::exception& error) {
    log::warn("{} (WEFT_DUMP_DIR)", error.what());
  }
}

Report StatsServer::report() const {
  return {who_,    started_, wall_time(), reporter_(), recorded_events(), communicator_reports(),
          access_, token_};
}

void StatsServer::admit() {
  PrivateDescriptor caller(
      [&] { return accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC); });
  if (!caller && errno != EAGAIN) throw_errno("answer `weft stats`");
  if (!caller || !may_ask(caller.get())) return;
  if (callers_.size() == most_callers) callers_.erase(callers_.begin());
  callers_.push_back(
      {std::move(caller), sized(report_text(report())), SteadyClock::now() + caller_patience});
}

void StatsServer::answer_callers() {
  for (auto& [socket, unsent, deadline] : callers_) {
    const ssize_t sent = send(socket.get(), unsent.data(), unsent.size(), MSG_NOSIGNAL);
    if (sent >= 0) unsent.erase(0, sent);
    if (sent < 0 && (errno != EAGAIN || SteadyClock::now() > deadline)) unsent.clear();
  }
  std::erase_if(callers_, [](const Caller& caller) { return caller.unsent.empty(); });
}

// Keeps a recent report for a dump to be compared with, and notices a stall. A peer that answers
// but sends nothing draws no warning from the transport, and yet that is how most jobs hang.
void StatsServer::review() {
  const auto now = SteadyClock::now();
  if (now < next_review_) return;
  const bool watching = stall_ > Time{};
  next_review_ = now + (watching ? std::clamp<Time>(stall_ / 2, 100ms, longest_review_gap)
                                 : longest_review_gap);
  reviews_[0] = std::exchange(reviews_[1], report());
  Report& latest = *reviews_[1];
  keep_only_counters(latest);
  const size_t stalled =
      count_peers(latest, [&](const PeerReport& peer) { return peer.waits.unmoved >= stall_; });
  // The rank that holds the others up waits for nobody, so an idle process writes a dump too.
  const Time active = last_active(latest);
  const bool quiet = active != Time{} && latest.taken - active >= stall_;
  if (watching && (stalled > stalled_peers_ || (quiet && active != active_at_stall_))) {
    request_dump(DumpReason::stall);
  }
  if (quiet) active_at_stall_ = active;
  stalled_peers_ = stalled;
}

// However many have come before, the hang or the loss that ends the job must get its dump.
void StatsServer::dump_if_requested() {
  const std::optional<DumpReason> reason = take_dump_request();
  if (!reason) return;
  Dump dump{.reason = *reason, .earlier = reviews_[0], .now = report()};
  const unsigned count = ++dumps_.at(static_cast<size_t>(*reason));
  const size_t lost = count_peers(dump.now, [](const auto& peer) { return !peer.lost.empty(); });
  const bool newly_lost = lost > std::exchange(lost_peers_, lost);
  if (*reason == DumpReason::stall) {
    if (count % stalls_to_a_doubling == 0) stall_ *= 2;
  } else if (count > most_dumps && !newly_lost) {
    return;
  }
  messages_at_dump_ = messages_of(dump.now);
  active_at_dump_ = last_active(dump.now);
  writer_->write(std::move(dump));
}

// A job that has got over a stall or a bad rail is healthy, and leaves nothing in the default
// directory. This does not wait for the job's end, since many programs end without exit handlers.
void StatsServer::delete_dumps_if_recovered(bool ending) {
  if (has_failed_ || !writer_->has_dumps_to_delete() || !writer_->ready()) return;
  next_recovery_check_ = SteadyClock::now() + recovery_check_gap;
  const Report now = report();
  has_failed_ = std::ranges::any_of(now.events, ends_a_job);
  // A wait also ends when the peer aborts, so only a finished message shows that the job goes on.
  // Without traffic, a later operation shows it, or an end with no operation left undone.
  const bool operates = active_at_dump_ != Time{} && (last_active(now) > active_at_dump_ ||
                                                      (ending && !may_have_pending_operation(now)));
  const bool moves = messages_of(now) > messages_at_dump_ || operates;
  if (!has_failed_ && moves && !is_in_trouble(now, first_stall_)) writer_->delete_dumps();
}

}  // namespace weft
