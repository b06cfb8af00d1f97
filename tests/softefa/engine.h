// Carries this process's requests: one trip to the target, and one more for the acknowledgement.
#pragma once

#include "transfer.h"

namespace softefa {

void ring_doorbell(std::span<const Request> requests);
// These two need the Lock.
void drop_requests(uint32_t queue);
long bytes_on(int nic);

// Does the work that is due, for a thread that polls. False if it is to be given no completions.
bool poll_engine();
void step_clock(Micros time);

// Any thread may add to these.
Counts& counts();
inline void add(long& counter) { std::atomic_ref(counter).fetch_add(1, std::memory_order_relaxed); }

}  // namespace softefa
