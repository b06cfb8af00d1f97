#include "transport/tuning.h"

#include <algorithm>

#include "base/log.h"
#include "base/status.h"
#include "host/cpus.h"
#include "host/presence.h"
#include "transport/terms.h"

namespace weft {
namespace {

using wire::Offer;

constexpr size_t eager_on_streams = 16 << 10;
constexpr size_t frame_on_streams = 4 * (eager_on_streams + eager_overhead);  // a burst in one call
constexpr size_t usual_frame = 8 << 10;  // one packet on the fabrics with the smallest
constexpr unsigned most_workers = 8;
constexpr uint64_t megabits_per_worker = 8'000;

// The application's thread and NCCL's proxy thread both spin.
constexpr unsigned cpus_for_nccl = 2;

unsigned cpu_share() {
  const CpuBudget budget = cpu_budget();
  unsigned on_host = 0;
  unsigned on_our_cpus = 0;
  for (const Presence& rank : list_presences()) {
    ++on_host;
    if (rank.mask_id == budget.mask_id) ++on_our_cpus;
  }
  return std::min(budget.allowed / std::max(on_our_cpus, 1U), budget.quota / std::max(on_host, 1U));
}

unsigned workers_for(const Nic& nic, size_t rails, unsigned cpus, const Settings& settings) {
  if (!nic.quirks->streams) return 0;
  if (settings.lanes) return (*settings.lanes + rails - 1) / rails;
  const unsigned spare = std::min(cpus - std::min(cpus, cpus_for_nccl), most_workers) / rails;
  const uint64_t speed = nic.place.megabits_per_second;
  if (speed == 0) return spare;
  return std::min<uint64_t>(spare, (speed + megabits_per_worker - 1) / megabits_per_worker);
}

// Receives whose messages may be long in coming must not fill a shared endpoint's queue: the one
// that is then kept out could be the one that they all wait for. Frames take up to half of it.
size_t most_posted_ahead(const DevicePlan& plan) {
  size_t most = SIZE_MAX;
  for (const Nic& nic : plan.rails) {
    if (!nic.quirks->streams) most = std::min(most, nic.info->rx_attr->size / 2);
  }
  return most;
}

void offer_carriers(Offer& offer, const DevicePlan& plan, const Settings& settings) {
  offer.carriers = Offer::write | Offer::tagged | Offer::wide_stamps;
  offer.preferred = Offer::write;
  for (const Nic& nic : plan.rails) {
    if (!nic.can.write) offer.carriers &= ~Offer::write;
    if (!nic.can.tagged) offer.carriers &= ~Offer::tagged;
    if (nic.info->domain_attr->cq_data_size < 8) offer.carriers &= ~Offer::wide_stamps;
    if (!uses_write(nic, settings)) offer.preferred = Offer::tagged;
  }
  if (settings.carrier == CarrierChoice::automatic) return;
  const bool tagged = settings.carrier == CarrierChoice::tagged;
  offer.forced = (tagged ? Offer::tagged : Offer::write) & offer.carriers;
  if (offer.forced == 0) {
    log::warn("WEFT_CARRIER={} is not followed: provider {} cannot do that on {}",
              tagged ? "tagged" : "write", plan.rails[0].provider, plan.name());
  }
}

void offer_sizes(Offer& offer, const DevicePlan& plan, const Settings& settings) {
  const Nic& first = plan.rails.front();
  // A message sent ahead of its grant is copied by the CPU, which must not touch GPU memory.
  offer.eager_max =
      first.gpu.direct
          ? 0
          : settings.eager_max.value_or(first.quirks->streams ? eager_on_streams
                                                              : usual_frame - eager_overhead);
  size_t frame = std::max(offer.eager_max + eager_overhead, usual_frame);
  if (first.quirks->streams) frame = std::max(frame, frame_on_streams);
  for (const Nic& nic : plan.rails) frame = std::min(frame, nic.can.largest_send);
  if (frame < smallest_frame) {
    throw Error(Status::system_error, "Provider {} sends at most {} bytes, and Weft needs {}",
                first.provider, frame, smallest_frame);
  }
  offer.frame_size = frame;
  offer.largest_transfer = largest_transfer(plan);
}

}  // namespace

size_t largest_transfer(const DevicePlan& plan) {
  size_t largest = 1 << 30;
  for (const Nic& nic : plan.rails) largest = std::min(largest, nic.can.largest_transfer);
  return largest;
}

Tuning tune(const DevicePlan& plan, const Settings& settings) {
  Tuning tuning;
  tuning.cpu_copies = plan.rails.front().quirks->streams;
  tuning.cpus = tuning.cpu_copies ? cpu_share() : 1;
  tuning.inline_max = settings.inline_max;
  tuning.stripe_min = settings.stripe_min;
  tuning.most_posted_ahead = most_posted_ahead(plan);
  tuning.cq_size = settings.cq_size;

  Offer& offer = tuning.offer;
  offer_carriers(offer, plan, settings);
  offer_sizes(offer, plan, settings);

  for (const Nic& nic : plan.rails) {
    Offer::Rail& rail = offer.rails.at(offer.rail_count++);
    if (nic.interface) rail = {nic.interface->address, nic.interface->prefix_bits};
    rail.workers = workers_for(nic, plan.rails.size(), tuning.cpus, settings);
    tuning.workers += rail.workers;
  }
  // A worker that spins without a CPU of its own takes it from one that has work.
  if (tuning.workers + cpus_for_nccl <= tuning.cpus) tuning.spin = settings.spin;
  return tuning;
}

}  // namespace weft
