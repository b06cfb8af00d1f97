#include "networks/transfer.h"

#include <algorithm>

#include "networks/wiring.h"

namespace weft::test::networks {
namespace {

using Phase = Progress::Phase;

// Rails are found, and slow or lossy ones left out, within the warm-up.
constexpr Seconds warm_up{6};

// Far more than trials and acknowledgements put on a NIC.
constexpr uint64_t some_data = 128 * KiB;

// A twentieth of a second's worth, up to NCCL's usual step.
size_t message_size(const Hop& hop) {
  return std::clamp(static_cast<size_t>(hop.capacity() * 1e6 / 8 / 20), 32 * KiB, 512 * KiB);
}

// Messages finish in order and so in bursts. That errs by up to what is in flight, either way,
// which has to stay below the promise's margin.
Seconds measurement(const Hop& hop) {
  const double megabits_in_flight = 8e-6 * Rank::messages_in_flight * message_size(hop);
  return Seconds(hop.capacity() > 0 ? std::max(5.0, 12 * megabits_in_flight / hop.capacity()) : 0);
}

// One end of the flow, as the test sees it.
class Side {
 public:
  Side(const Host& host, Rank& rank, const char* counter_name)
      : host_(host), rank_(rank), counter_name_(counter_name) {
    for (const Nic& nic : host.nics) before_.push_back(counter(rank.process(), nic, counter_name));
  }

  void look(Seconds time) {
    progress = rank_.progress();
    for (const std::string& line : rank_.take_log()) {
      std::puts(format("{:5.1f} s {}: {}", time.count(), host_.name, line).c_str());
      log += line + '\n';
    }
  }

  NicSet used() const {
    NicSet nics;
    for (size_t i = 0; i < before_.size(); ++i) nics[i] = bytes_on(i) >= some_data;
    return nics;
  }

  std::string counters() const {
    std::string text;
    for (size_t i = 0; i < before_.size(); ++i) {
      text += format(" {} {}", host_.nics[i].name, bytes_on(i) / KiB);
    }
    return text;
  }

  Progress progress;
  std::string log;

 private:
  uint64_t bytes_on(size_t nic) const {
    return counter(rank_.process(), host_.nics[nic], counter_name_) - before_[nic];
  }

  const Host& host_;
  Rank& rank_;
  const char* counter_name_;
  std::vector<uint64_t> before_;
};

class Transfer {
 public:
  Transfer(const Hop& hop, Rank& sender, Rank& receiver)
      : hop_(hop),
        ranks_{&sender, &receiver},
        out_(hop.from, sender, "tx_bytes"),
        in_(hop.to, receiver, "rx_bytes") {
    sender.send(message_size(hop), receiver.receive(message_size(hop)));
  }

  Outcome run(bool timed) {
    const bool ran = run_until([&] { return in_.progress.finished_bytes > 0; }) &&
                     (timed ? measure() : use_the_nics()) && drain();
    if (ran) outcome_.ending = Outcome::Ending::delivered;
    outcome_.time = since(start_);
    outcome_.senders = out_.used();
    outcome_.receivers = in_.used();
    outcome_.counters = format("KiB out:{}; in:{}", out_.counters(), in_.counters());
    outcome_.sender_log = out_.log;
    outcome_.receiver_log = in_.log;
    for (Rank* rank : ranks_) rank->hang_up();
    return outcome_;
  }

 private:
  // False if the flow fails or hangs first. `accept` cannot know that its caller has failed.
  bool run_until(const std::function<bool()>& condition) {
    while (!condition()) {
      sleep_for(Seconds(0.1));
      for (Side* side : {&out_, &in_}) side->look(since(start_));
      if (out_.progress.phase == Phase::failed && in_.progress.phase != Phase::running) {
        outcome_.ending = Outcome::Ending::failed;
        return false;
      }
      if (since(in_.progress.finished_at) > deadline()) return false;
    }
    return true;
  }

  // Both ends of the measurement are moments at which a message was done.
  bool measure() {
    const auto run_past = [&](Clock::time_point from, Seconds time) {
      return run_until([&] { return in_.progress.finished_at - from >= time; });
    };
    if (!run_past(start_, warm_up)) return false;
    const Progress first = in_.progress;
    if (!run_past(first.finished_at, measurement(hop_))) return false;
    outcome_.megabits = 8e-6 * (in_.progress.finished_bytes - first.finished_bytes) /
                        Seconds(in_.progress.finished_at - first.finished_at).count();
    return true;
  }

  bool use_the_nics() {
    return run_until([&] {
      return hop_.capacity(out_.used(), in_.used()) >= promised_share * hop_.capacity() ||
             since(start_) > deadline();
    });
  }

  // Both ends stop posting, and then the one that is behind catches up.
  bool drain() {
    for (Rank* rank : ranks_) rank->limit(0);
    const size_t length = std::max(ranks_[0]->progress().posted, ranks_[1]->progress().posted);
    for (Rank* rank : ranks_) rank->limit(length);
    const uint64_t bytes = length * message_size(hop_);
    return run_until([&] {
      return out_.progress.finished_bytes == bytes && in_.progress.finished_bytes == bytes;
    });
  }

  const Hop& hop_;
  const std::array<Rank*, 2> ranks_;
  Side out_;
  Side in_;
  const Clock::time_point start_ = Clock::now();
  Outcome outcome_;
};

}  // namespace

Outcome transfer(const Hop& hop, Rank& sender, Rank& receiver, bool timed) {
  return Transfer(hop, sender, receiver).run(timed);
}

}  // namespace weft::test::networks
