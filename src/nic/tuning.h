// How a device uses the machine: the settings, with every "auto" decided.
#pragma once

#include <span>

#include "base/clock.h"
#include "base/settings.h"
#include "fabric/nic.h"
#include "host/cpus.h"
#include "wire/notes.h"

namespace weft {

// The most frame buffers that a shared endpoint has for each direction.
inline constexpr size_t most_shared_frames = 256;

struct Tuning {
  wire::Offer offer{};
  // A frame holds up NCCL's thread at both ends, so records had better wait for company.
  bool frames_are_costly = false;
  // A frame that has been posted may still be in this process, and would end with it.
  bool queues_frames = false;
  Choice compress = Choice::off;
  bool packs = false;        // messages may be compressed or encrypted
  unsigned workers = 0;      // without those of standby rails
  unsigned cpus = 1;         // this rank's share of the host
  unsigned least_flows = 0;  // on each path
  size_t inline_max = 0;
  size_t stripe_min = 0;
  size_t most_posted_ahead = 0;  // tagged receives, before their messages are known to exist
  size_t cq_size = 0;
  size_t most_arrivals = SIZE_MAX;    // completions of peers' writes that a queue has room for
  bool doubts_late_receives = false;  // one that succeeds while its link drains may be incomplete
  Time spin{};
  Time peer_timeout{};
};

// Call it when the device is first used: by then the other ranks on this host can be counted.
// `budget` is that of the thread which made our presence: NCCL narrows the mask of later threads.
unsigned cpu_share(const CpuBudget& budget, const Settings& settings);

// The last `standby_count` of the rails are standby rails.
Tuning tune(std::span<const Nic> rails, size_t standby_count, unsigned cpus,
            const Settings& settings);

size_t largest_transfer(std::span<const Nic> rails);

}  // namespace weft
