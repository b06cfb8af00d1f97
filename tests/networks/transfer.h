// Runs one flow over a hop, and records what became of it.
#pragma once

#include "networks/capacity.h"
#include "networks/rank.h"

namespace weft::test::networks {

// The share of a hop's capacity that a flow must reach.
inline constexpr double promised_share = 0.85;

// A flow that can work never stands still for so long, and one that cannot has failed by then.
inline Seconds deadline() { return allowance(Seconds(30)); }

struct Outcome {
  enum class Ending { delivered, failed, hung };

  Ending ending = Ending::hung;
  Seconds time{};
  std::optional<double> megabits;  // a second, if the flow was timed
  // The NICs whose counters show a part in the data.
  NicSet senders;
  NicSet receivers;
  std::string counters;  // the same in words
  std::string sender_log;
  std::string receiver_log;
};

// A timed flow is measured after a warm-up. Any other runs until NICs with the promised share of
// the capacity have carried data, so a busy machine only makes it take longer.
Outcome transfer(const Hop& hop, Rank& sender, Rank& receiver, bool timed);

}  // namespace weft::test::networks
