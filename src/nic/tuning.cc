#include "nic/tuning.h"

#include <algorithm>
#include <bit>

#include "base/log.h"
#include "base/rounding.h"
#include "base/settings_values.h"
#include "base/status.h"
#include "host/environment.h"
#include "host/files.h"
#include "host/presence.h"
#include "wire/agreement.h"

namespace weft {
namespace {

using wire::Offer;

constexpr size_t eager_on_tcp = 16 << 10;
constexpr size_t frame_on_tcp = 4 * (eager_on_tcp + eager_overhead);  // a burst in one call
constexpr size_t usual_frame = 8 << 10;  // one packet on the fabrics with the smallest
constexpr unsigned most_workers = 8;
constexpr uint64_t megabits_per_worker = 8'000;

// The application's thread and NCCL's proxy thread both spin.
constexpr unsigned cpus_for_nccl = 2;

unsigned workers_for(const Nic& nic, size_t rails, unsigned cpus, const Settings& settings) {
  if (!nic.quirks->connected) return 0;
  if (settings.lanes) return divide_up(*settings.lanes, rails);
  const unsigned spare = std::min(cpus - std::min(cpus, cpus_for_nccl), most_workers) / rails;
  const uint64_t speed = nic.place.megabits_per_second;
  if (speed == 0) return spare;
  return std::min<uint64_t>(spare, divide_up(speed, megabits_per_worker));
}

// Job scripts set these two for NCCL's own sockets where a site knows that one flow is not enough.
unsigned flows_asked_for() {
  const auto count = [](const char* name) {
    return std::clamp<long long>(nccl_number(name), 1, wire::max_links);
  };
  return count("NCCL_SOCKET_NTHREADS") * count("NCCL_NSOCKS_PERTHREAD");
}

// Receives whose messages may be long in coming must not fill a shared endpoint's queue: the one
// that is then kept out could be the one that they all wait for. Frames take up to half of it.
size_t most_posted_ahead(std::span<const Nic> rails) {
  size_t most = SIZE_MAX;
  for (const Nic& nic : rails) most = std::min(most, nic.info->rx_attr->size / 2);
  return most;
}

uint8_t abilities_of(const Nic& nic) {
  const Quirks& quirks = *nic.quirks;
  const std::pair<bool, uint8_t> bits[] = {
      {nic.can.write, Offer::write},
      {nic.can.tagged, Offer::tagged},
      {nic.info->domain_attr->cq_data_size >= 8, Offer::wide_data},
      {quirks.write_lengths, Offer::write_lengths},
      {quirks.write_proof != 0, Offer::proves_writes},
      {quirks.send_proof != 0, Offer::proves_sends},
      {quirks.write_proof != 0 && !nic.can.emulated_write, Offer::ring},
      {quirks.connected, Offer::bulk_links}};
  uint8_t abilities = 0;
  for (const auto& [has, bit] : bits) abilities |= has ? bit : 0;
  return abilities;
}

void offer_carriers(Offer& offer, std::span<const Nic> rails, const Settings& settings) {
  offer.abilities = UINT8_MAX;
  offer.preferred = Offer::write;
  for (const Nic& nic : rails) {
    offer.abilities &= abilities_of(nic);
    if (!uses_write(nic, settings)) offer.preferred = Offer::tagged;
  }
  if (settings.carrier == CarrierChoice::automatic) return;
  const bool tagged = settings.carrier == CarrierChoice::tagged;
  offer.forced = (tagged ? Offer::tagged : Offer::write) & offer.abilities;
  // Job scripts name a carrier for their RDMA fabric, and run unchanged on Ethernet.
  if (offer.forced == 0 && rails[0].quirks->connected) {
    log::info("WEFT_CARRIER has no effect on provider {}, which has only Write", rails[0].provider);
  } else if (offer.forced == 0) {
    log::warn("WEFT_CARRIER={} is not followed: provider {} cannot do that on {}",
              tagged ? "tagged" : "write", rails[0].provider, rails[0].name);
  }
}

// Under this protocol of cxi, a receiver's failed read is reported as a success if the link returns
// in time for the notice that follows the read.
bool hides_failed_reads(const Nic& nic) {
  return nic.quirks->long_sends_prove_nothing &&
         is_one_of(variable("FI_CXI_RDZV_PROTO"), "alt_read,alt-read");
}

// Confirmations cost a post each, so a device that has no rail to fail over to does without them.
uint32_t send_proof_limit(std::span<const Nic> rails) {
  const Nic& nic = rails.front();
  if (!nic.quirks->long_sends_prove_nothing || (rails.size() == 1 && !hides_failed_reads(nic))) {
    return UINT32_MAX;
  }
  // A value that we cannot read as the provider does counts as 0, which is safe.
  const auto setting = [](const char* name, size_t usual) {
    const std::string_view text = variable(name);
    if (text.empty()) return usual;
    return text.starts_with('0') ? 0 : std::min(leading_number<size_t>(text).value_or(0), usual);
  };
  return setting("FI_CXI_RDZV_THRESHOLD", 16384) + setting("FI_CXI_RDZV_GET_MIN", 2049) + 1;
}

// A provider that does not guard its queue must never have more in flight than fits.
size_t queue_size(std::span<const Nic> rails, const Settings& settings) {
  const fi_info& info = *rails.front().info;
  if (rails.front().quirks->connected) return 2048;
  const auto bounded = [](size_t size) { return std::min<size_t>(size, 32768); };
  return std::max(settings.cq_size, bounded(info.tx_attr->size) + bounded(info.rx_attr->size));
}

// Our own chunks and frames need their share of the queue too.
size_t most_arrivals(const Nic& nic, size_t cq_size) {
  if (!nic.quirks->unguarded_queue || nic.writes_use_receives()) return SIZE_MAX;
  const size_t own = nic.info->tx_attr->size + 2 * most_shared_frames;
  return std::max(cq_size - std::min(cq_size, own), 2 * wire::max_chunks);
}

Offer::Rail describe_rail(const Nic& nic) {
  if (!nic.interface) return {};
  const auto place_of = [](const Interface& it) {
    return Offer::Place{it.address, it.prefix_bits};
  };
  const std::string mtu = read_line(format("/sys/class/net/{}/mtu", nic.interface->name));
  return {.first = place_of(*nic.interface),
          .in_ipv6 = nic.in_ipv6 && nic.in_ipv6->interface ? place_of(*nic.in_ipv6->interface)
                                                           : Offer::Place{},
          .speed_class = static_cast<uint8_t>(std::bit_width(nic.place.megabits_per_second)),
          .jumbo_frames = leading_number<unsigned>(mtu) > 1500U};
}

void offer_sizes(Offer& offer, std::span<const Nic> rails, const Settings& settings) {
  const Nic& first = rails.front();
  const bool tcp = first.quirks->connected;
  offer.gpu_direct = first.gpu.direct;
  // The CPU must not touch GPU memory, so the NIC has to put a message from the stream there.
  offer.eager_max =
      first.gpu.direct && !first.gpu.copies
          ? 0
          : settings.eager_max.value_or(tcp ? eager_on_tcp : usual_frame - eager_overhead);
  offer.seals = can_pack(first) && settings.encrypt == Choice::on;
  size_t frame = std::max(offer.eager_max + eager_overhead, tcp ? frame_on_tcp : usual_frame) +
                 (offer.seals != 0 ? sizeof(wire::Seal) : 0);
  for (const Nic& nic : rails) frame = std::min(frame, nic.can.largest_send);
  if (frame < smallest_frame) {
    throw Error(Status::system_error, "Provider {} sends at most {} bytes, and Weft needs {}",
                first.provider, frame, smallest_frame);
  }
  offer.frame_size = frame;
  offer.largest_transfer = largest_transfer(rails);
}

}  // namespace

unsigned cpu_share(const CpuBudget& budget, const Settings& settings) {
  if (settings.cpus) return *settings.cpus;
  unsigned on_host = 0;
  unsigned on_our_cpus = 0;
  for (const Presence& rank : list_presences()) {
    ++on_host;
    if (rank.mask_id == budget.mask_id) ++on_our_cpus;
  }
  return std::min(budget.share(on_our_cpus, on_host), cpu_budget().allowed);
}

size_t largest_transfer(std::span<const Nic> rails) {
  size_t largest = 1 << 30;
  for (const Nic& nic : rails) largest = std::min(largest, nic.can.largest_transfer);
  return largest;
}

Tuning tune(std::span<const Nic> rails, size_t standby_count, unsigned cpus,
            const Settings& settings) {
  Tuning tuning{.frames_are_costly = rails.front().quirks->connected,
                .queues_frames = rails.front().quirks->connected,
                .cpus = cpus,
                .least_flows = flows_asked_for(),
                .inline_max = settings.inline_max,
                .stripe_min = settings.stripe_min,
                .most_posted_ahead = most_posted_ahead(rails),
                .cq_size = queue_size(rails, settings),
                .doubts_late_receives = hides_failed_reads(rails.front()),
                .peer_timeout = settings.peer_timeout};
  tuning.most_arrivals = most_arrivals(rails.front(), tuning.cq_size);
  Offer& offer = tuning.offer;
  offer.send_proof_limit = send_proof_limit(rails);
  offer_carriers(offer, rails, settings);
  offer_sizes(offer, rails, settings);
  if (can_pack(rails.front())) tuning.compress = settings.compression(offer.seals != 0);
  tuning.packs = offer.seals != 0 || tuning.compress != Choice::off;

  offer.standby_count = standby_count;
  const size_t own_rails = rails.size() - standby_count;
  for (const Nic& nic : rails) {
    Offer::Rail& rail = offer.rails.at(offer.rail_count++) = describe_rail(nic);
    rail.workers = workers_for(nic, own_rails, cpus, settings);
    if (offer.rail_count <= own_rails) tuning.workers += rail.workers;
  }
  // A worker that spins without a CPU of its own takes it from one that has work.
  if (tuning.workers + cpus_for_nccl <= cpus) tuning.spin = settings.spin;
  return tuning;
}

}  // namespace weft
