// Messages of 8 bytes that go to a peer and come back, one at a time.
#pragma once

#include <sched.h>

#include "support/flow.h"

namespace weft::test {

class RoundTrips {
 public:
  RoundTrips(Channel& peer, const Plugin& plugin)
      : duplex_(peer, plugin), out_(duplex_.out, plan()), in_(duplex_.in, plan()) {}

  // Returns how long they took.
  Seconds ask(long count) {
    const auto start = Clock::now();
    while (count-- > 0) one_more(out_), one_more(in_);
    return since(start);
  }
  void answer(long count) {
    while (count-- > 0) one_more(in_), one_more(out_);
  }

 private:
  static Plan plan() { return Plan::of({8}).repeated(0); }
  static void one_more(Flow& flow) {
    flow.set_length(flow.finished_groups() + 1);
    // It never sleeps, which would hide the plugin's share of the time.
    for (const auto start = Clock::now(); !flow.step(); sched_yield()) {
      if (since(start) > patience()) throw Failure("a round trip never ended");
    }
  }

  Duplex duplex_;
  Flow out_;
  Flow in_;
};

}  // namespace weft::test
