#include "link/liveness.h"

#include <algorithm>

#include "base/log.h"
#include "fabric/owned.h"
#include "host/limits.h"

namespace weft {
namespace {

constexpr Time poll_request_interval = 100ms;
constexpr Time ping_interval = 1s;

std::string likely_cause(Sideband& sideband) {
  if (short_of_descriptors()) {
    return "; the cause may lie here: " + describe_limit(Resource::descriptors);
  }
  const std::string obstacle = sideband.obstacle();
  if (obstacle.empty()) return {};
  return format(
      "; none of its addresses can be reached ({}), which a firewall may cause, or a missing route "
      "or address family",
      obstacle);
}

}  // namespace

Liveness::Liveness(Links& links, PathChoice& paths, const RecordStream& stream,
                   const Scheduler& scheduler, Sideband& sideband, const Settings& settings,
                   const Identity& peer, Time now)
    : links_(links),
      stream_(stream),
      scheduler_(scheduler),
      sideband_(sideband),
      settings_(settings),
      peer_(peer),
      health_(links, paths, stream),
      heard_at_(now),
      unawaited_at_(now),
      used_at_(now) {}

std::string_view Liveness::phase() const {
  if (awaits(Wait::connect)) return "connect";
  if (awaits(Wait::send)) return "send";
  if (awaits(Wait::receive)) return "receive";
  return awaits_sending() ? "send" : "";
}

Awaited Liveness::awaited() const {
  const auto count = [&](Wait wait) { return awaited_[static_cast<size_t>(wait)]; };
  return {.receive = awaits(Wait::grant) || awaits(Wait::connect),
          .data = awaits(Wait::receive),
          .wire = count(Wait::send) > count(Wait::grant) || awaits_sending()};
}

// A request comes once for each of the sideband's sockets, and each answer goes on all of them.
void Liveness::on_poll_request(Time now) {
  if (now - answer_sent_at_ < poll_request_interval * 3 / 4) return;
  answer_sent_at_ = now;
  sideband_.send(wire::Answer{});
}

void Liveness::on_answer(Time now) {
  const Time since = std::max(health_.answered_at(), health_.progress_at());
  if (stalled_) stall_ += std::min(now - since, health_.longest_answer_gap());
  health_.on_answer(now);
}

std::optional<std::string> Liveness::check(Time now, Time elapsed, bool unused) {
  // Where the NIC confirms chunks, steady traffic may bring no frame at all.
  for (const Link* lead : links_.leads()) heard_at_ = std::max(heard_at_, lead->path().heard_at);
  const bool needed = !phase().empty();
  if (!needed) unawaited_at_ = now;
  if (!unused) used_at_ = now;

  // A peer that nothing refers to any more is asked only rarely, and forgotten once it is silent.
  if (const Time limit = settings_.peer_timeout; limit > Time{} && unused) {
    const Time quiet = now - std::max(heard_at_, used_at_);
    if (quiet >= limit) return "it has no connections, and is silent";
    if (quiet >= limit / 4) ping(now, limit / 4);
  }
  Time interval = ping_interval;
  for (const Time limit : {settings_.stall_report, settings_.peer_timeout}) {
    if (limit > Time{}) interval = std::min(interval, limit / 4);
  }
  if (silence(now) >= interval) ping(now, interval);
  if (auto verdict = judge(silence(now), silence_reported_,
                           "is silent: it may be frozen, powered off or cut off")) {
    return verdict;
  }

  const Outbox& outbox = stream_.outbox();
  const bool suspect = health_.check(
      now, elapsed, needed || outbox.acknowledged() < outbox.end() || links_.has_load(),
      scheduler_.has_queue(), heard_at_);
  stalled_ = now - health_.progress_at() > LinkHealth::suspicion;
  if (!stalled_) stall_ = {};
  const bool long_silent = now - std::max(health_.answered_at(), heard_at_) > 10s;
  if ((suspect || stalled_) &&
      now - poll_requested_at_ >= (long_silent ? ping_interval : poll_request_interval)) {
    poll_requested_at_ = now;
    sideband_.ask(wire::PollRequest{});
  }
  return judge(stall_, stall_reported_, "answers, but nothing gets through to it");
}

void Liveness::ping(Time now, Time interval) {
  if (now - pinged_at_ < interval) return;
  pinged_at_ = now;
  sideband_.ask(wire::Ping{});
}

std::optional<std::string> Liveness::judge(Time waited, bool& reported, std::string_view symptom) {
  const auto exceeds = [&](Time limit) { return limit > Time{} && waited >= limit; };
  const auto in_phase = [&] { return phase().empty() ? "send" : phase(); };
  if (exceeds(settings_.peer_timeout)) {
    return format("it {}; gave up in phase {} after {:.1f} s (WEFT_PEER_TIMEOUT){}", symptom,
                  in_phase(), in_seconds(waited), likely_cause(sideband_));
  }
  if (exceeds(settings_.stall_report) == reported) return std::nullopt;
  reported = !reported;
  if (reported) {
    log::warn("Waiting for {:.1f} s in phase {} on {} for the peer {}, which {}{}",
              in_seconds(waited), in_phase(), links_.describe(), peer_.text(), symptom,
              likely_cause(sideband_));
  } else {
    log::info("The wait for the peer {} is over", peer_.text());
  }
  return std::nullopt;
}

}  // namespace weft
