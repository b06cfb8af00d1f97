#include "platform/all_reduce_model.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/rounding.h"

namespace weft {
namespace {

using abi::Algorithm;

// The constants of this file are fitted to NCCL 2.28 on TCP, across an emulated wire.
struct ProtocolCosts {
  Time network_hop;      // in the proxy threads and the GPUs, besides the wire's delay
  Time local_hop;        // between two GPUs of a host
  size_t sixteenths;     // of a byte on the wire, for each byte of data
  size_t handling_pace;  // picoseconds for each byte on the wire, besides the wire's own
  size_t slot;           // the data in one of a channel's eight slots; 0 follows NCCL_BUFFSIZE
};

constexpr std::array<ProtocolCosts, 3> protocol_costs = {{
    {14us, 1us, 32, 1200, 32 << 10},  // LL
    {25us, 2us, 17, 300, 562 << 10},  // LL128
    {40us, 3us, 16, 0, 0},            // Simple
}};

constexpr size_t channel_slots = 8;
constexpr size_t least_channels = 2;

// CollNet's costs: for an operation, for a message, and picoseconds to copy and add a byte.
constexpr Time collnet_start = 50us;
constexpr Time collnet_message = 8us;
constexpr size_t collnet_handling_pace = 100;
constexpr size_t collnet_window = 1 << 20;

// On a shorter path, such as loopback, the CPU sets the pace and not the wire.
constexpr Time least_modelled_round_trip = 30us;
// No sum of times overflows up to this size, and no choice changes after it.
constexpr size_t largest_modelled = size_t{1} << 36;

Time at_pace(size_t bytes, size_t picoseconds) { return Time(bytes * picoseconds / 1000); }
Time repeated(size_t count, Time each) { return static_cast<int64_t>(count) * each; }

// A path is measured while it is idle, when waking the CPUs at its ends can add 200 us. A method
// that saves trips by sending more bytes must gain even if those were never the wire's.
Time busy_round_trip(Time measured) {
  return std::max(measured - 200us, std::min<Time>(measured, 100us));
}

// One method's steps on one path.
struct Steps {
  Steps(const AllReduceModel& model, abi::Protocol protocol)
      : costs(protocol_costs.at(static_cast<size_t>(protocol))),
        ranks(model.ranks),
        hosts(model.hosts),
        slot(costs.slot != 0 ? costs.slot : std::max<size_t>(model.buffer / channel_slots, 1)),
        ring_chunk(costs.slot != 0 ? slot : slot * channel_slots / 2),
        wire_pace(8'000'000 / model.path.megabits),
        one_way(busy_round_trip(model.path.round_trip) / 2) {}

  Time hop() const { return one_way + costs.network_hop; }
  Time sending(size_t bytes) const {
    return at_pace(bytes * costs.sixteenths / 16, wire_pace + costs.handling_pace);
  }
  // Up the chain of a host's ranks, and down again.
  Time within_a_host() const { return repeated(2 * (ranks / hosts - 1), costs.local_hop); }

  // A ring waits for its own data, so each lap costs all of its hops again. A quarter of the
  // sending overlaps with that.
  Time ring(size_t bytes) const {
    const Time lap = repeated(2 * (hosts - 1), hop()) + repeated(hosts, within_a_host());
    const size_t laps = divide_up(bytes, least_channels * ranks * ring_chunk);
    const Time busy = sending(2 * (bytes - bytes / ranks));
    return lap + std::max(busy, repeated(laps - 1, lap) + busy * 3 / 4);
  }

  // A chunk is forwarded only when it is whole. No rank waits for its own data, and Weft frees a
  // buffer as soon as it has left, so a tree fills a path of any length.
  Time tree(size_t bytes) const {
    const size_t hops = 2 * std::bit_width(hosts - 1);
    const Time forwarding = sending(std::min(bytes / least_channels, slot));
    const Time busy = sending(hosts == 2 ? bytes : 2 * bytes);
    return repeated(hops, hop()) + repeated(hops - 1, forwarding) + within_a_host() + busy;
  }

  // Between groups, small floats travel in twice their size.
  Time collnet(size_t bytes, size_t least_chunk) const {
    const size_t padded =
        round_up(bytes, bytes <= usual_collnet_chunk ? least_chunk : 2 * usual_collnet_chunk);
    const size_t groups = collnet_groups(hosts);
    const size_t neighbours = divide_up(hosts, groups) - 1;
    const size_t trips = (groups == 1 ? 1 : 2) * divide_up(padded, collnet_window);
    return collnet_start + within_a_host() + repeated(trips, one_way) +
           repeated(neighbours + groups - 1, collnet_message) +
           at_pace(padded * (neighbours + 2 * (groups - 1)), wire_pace + collnet_handling_pace);
  }

  const ProtocolCosts& costs;
  size_t ranks;
  size_t hosts;
  size_t slot;
  size_t ring_chunk;
  size_t wire_pace;
  Time one_way;
};

}  // namespace

size_t collnet_groups(size_t hosts) {
  size_t groups = 1;
  while (hosts > 8 && (groups + 1) * (groups + 1) <= hosts) ++groups;
  return groups;
}

// Between hosts, NVLS goes through CollNet too.
bool Method::uses_collnet() const {
  return algorithm == Algorithm::collnet_direct || algorithm == Algorithm::collnet_chain ||
         algorithm == Algorithm::nvls;
}

std::optional<Time> AllReduceModel::time(Method method, size_t bytes) const {
  bytes = std::clamp<size_t>(bytes, 1, largest_modelled);
  const Steps steps(*this, method.protocol);
  switch (method.algorithm) {
    case Algorithm::ring: return steps.ring(bytes);
    case Algorithm::tree:
    case Algorithm::nvls_tree: return steps.tree(bytes);
    case Algorithm::collnet_chain: return steps.collnet(bytes, collnet_chunk);
    default: return std::nullopt;
  }
}

std::optional<Method> AllReduceModel::improve(std::span<const Offered> offers, size_t bytes,
                                              bool with_collnet) const {
  if (path.round_trip < least_modelled_round_trip) return std::nullopt;
  const Offered* usual = nullptr;
  for (const Offered& offer : offers) {
    if (offer.method.uses_collnet()) continue;
    if (usual == nullptr || offer.cost < usual->cost) usual = &offer;
  }
  const std::optional<Time> usual_time = usual ? time(usual->method, bytes) : std::nullopt;
  if (!usual_time) return std::nullopt;

  Time to_beat = *usual_time - *usual_time / 8;
  std::optional<Method> best;
  for (const auto& [method, cost] : offers) {
    if (method.uses_collnet() && !with_collnet) continue;
    // NCCL prices a long ring of FP8 a thousand times too high, because it would lose precision.
    if (method.algorithm == Algorithm::ring && ranks > 8 && cost > 64 * usual->cost) continue;
    if (const std::optional<Time> needs = time(method, bytes); needs && *needs < to_beat) {
      to_beat = *needs;
      best = method;
    }
  }
  return best;
}

}  // namespace weft
