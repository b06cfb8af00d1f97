// What the fault tests share.
#pragma once

#include "support/child.h"

namespace weft::test {

// A process sets it to keep LeakSanitizer from judging its exit.
inline bool leaks_are_expected = false;

// A message that travels in chunks.
inline constexpr size_t bulk = 256 * KiB;

// Traffic of all sizes that goes on until a fault or the test ends it.
inline Plan endless_plan(uint64_t seed = 1) {
  return Plan::random(seed, 64, 512 * KiB).repeated(Flow::endless);
}

// Endless traffic in both directions.
class Traffic {
 public:
  explicit Traffic(const Duplex& duplex)
      : out_(duplex.out, endless_plan()), in_(duplex.in, endless_plan()) {}

  void step();
  void run_for(Seconds time);
  void run_until(const char* what, const std::function<bool()>& condition,
                 Seconds limit = patience());
  // Runs until each direction has finished every request that is open now, and some more.
  void advance();

  // One end follows until the other calls `stop`. All that was sent is then delivered.
  void follow(Channel& leader);
  void stop(Channel& follower);

  // The longest that either direction has gone without finishing a request.
  Seconds longest_pause() const { return longest_pause_; }

 private:
  void end_with(Channel& peer);

  Flow out_;
  Flow in_;
  std::array<Clock::time_point, 2> last_progress_{Clock::now(), Clock::now()};
  Seconds longest_pause_{0};
};

// Bodies for a Child.
void follow_traffic(Channel& parent);
// Tells the parent a handle, and never accepts.
[[noreturn]] void listen_and_idle(Channel& parent);
// Connects both ways, carries a sample, signals, and makes no further call.
[[noreturn]] void connect_and_idle(Channel& parent);
// The parent's half of that.
Duplex connect_to_idler(Child& child, const Plugin& plugin);

// A value for one of the plugin's time settings.
std::string setting_of(Seconds time);

// How a log line names a peer.
std::vector<std::string> names_of(const Child& peer);

}  // namespace weft::test
