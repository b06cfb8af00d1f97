// The tuner tables, which choose how NCCL does a collective: as a profile says, or else, for an
// all-reduce, by a model of the path.
//
// Ranks that choose differently hang, so a rank acts on a class of path only when it knows that all
// do. A pinned class is the user's word for that, and is compared when ranks connect. Without
// CollNet that may be too late. A measured class counts only if it was sent to as many ranks as the
// communicator has, and only where NCCL offers CollNet: NCCL does so once every host has said in
// `reduceSupport` that it has delivered the class to its ranks. Profiles are compared when ranks
// connect, so they count only where Weft is the network.
#include "weft/abi/tuner.h"

#include "base/log.h"
#include "base/rounding.h"
#include "base/settings_table.h"
#include "base/settings_values.h"
#include "host/environment.h"
#include "platform/all_reduce_model.h"
#include "platform/defaults.h"
#include "platform/nccl_values.h"
#include "platform/protocols.h"
#include "plugin/collnet_group.h"
#include "plugin/communicator.h"
#include "plugin/environment.h"
#include "plugin/guard.h"
#include "plugin/lifetime.h"

namespace weft {
namespace {

using abi::Algorithm;
using abi::Protocol;

constexpr size_t known_algorithms = algorithm_names.size();
constexpr int protocols = protocol_names.size();

// NCCL takes a method of this cost only if it has no other. From an hour on, it would take none.
constexpr float last_resort = 3e9;
// NCCL multiplies a method's cost by 1024 where it would lose precision, as a long ring of FP8
// does.
constexpr float shunned_above = 100;  // times the least cost

// A communicator of several hosts. Without a model the tuner only keeps it off Weft's CollNet,
// which NCCL would take for operations of any size.
struct Tuner {
  std::optional<AllReduceModel> model;
  bool pinned = false;
  bool may_choose_collnet = false;
  CollectiveTuning tuning;
  std::atomic<bool> has_been_asked = false;
};

std::optional<PathClass> agreed_class(uint64_t context, size_t ranks) {
  CollNetRank* const rank = find_collnet_rank(context);
  const auto verdict = rank != nullptr ? rank->mailbox.take() : std::nullopt;
  if (verdict && verdict->ranks == ranks) return verdict->path;
  if (verdict) {
    log::info(
        "NCCL is not tuned: its hosts are unequal, or a host's ranks cannot reach each other");
  }
  return std::nullopt;
}

CollectiveTuning tuning_for(CommShape shape) {
  const Tunings tunings = tunings_in_force();
  if (const auto found = tunings.find(shape); found != tunings.end()) {
    log::info("Following the tuning in {}, for {}", printable(found->second.file), shape.text());
    return found->second;
  }
  for (const auto& [other, tuning] : tunings) {
    log::info("The tuning in {} is for {}, and not for {}", printable(tuning.file), other.text(),
              shape.text());
  }
  return {};
}

// With several ranks on a host, NCCL may put a rank at the head of its chain that it has not
// connected to CollNet. Before 2.30.7 it does not notice. From then on each host withdraws the
// chain by itself, so that unlike hosts get different offers. Only the user can know that neither
// applies.
bool collnet_is_safe(size_t ranks, size_t hosts) {
  return ranks == hosts || engine().settings().collnet == Choice::on;
}

// `context` is the network table's, or 0. A null tuner changes nothing.
Tuner* make_tuner(bool on_weft, uint64_t context, size_t ranks, size_t hosts, int version) {
  const std::optional<PathClass> agreed = agreed_class(context, ranks);
  if (hosts < 2) return nullptr;
  const auto pinned =
      on_weft && is_tunable(engine()) ? engine().settings().path_class : std::nullopt;
  if (const CollNetRank* rank = find_collnet_rank(context); pinned && rank && rank->was_refused) {
    throw Error(Status::invalid_usage,
                "WEFT_PATH_CLASS is set, and the hosts disagree on their settings");
  }
  const std::optional<PathClass> path = pinned ? pinned : agreed;
  CollectiveTuning tuning = on_weft ? tuning_for({ranks, hosts}) : CollectiveTuning();
  if (!path || ranks < hosts || ranks % hosts != 0 || !(pinned || collnet_is_safe(ranks, hosts))) {
    const bool has_work = collnet_is_offered || !tuning.rules.empty();
    return has_work ? new Tuner{.tuning = std::move(tuning)} : nullptr;
  }

  log::info("Tuning all-reduce on {} hosts for the {} class of path, {}", hosts,
            pinned ? "pinned" : "measured", path_class_text(*path));
  const long long buffer = nccl_number("NCCL_BUFFSIZE");
  return new Tuner{AllReduceModel{*path, ranks, hosts,
                                  static_cast<size_t>(buffer > 0 ? buffer : usual_nccl_buffer),
                                  version >= 6 ? least_collnet_chunk : usual_collnet_chunk},
                   pinned.has_value(), collnet_is_safe(ranks, hosts), std::move(tuning)};
}

template <int V>
Status init(void** tuner, uint64_t communicator, size_t ranks, size_t hosts, abi::Logger /*logger*/,
            void* /*nvlink_domains*/, void* /*constants*/) {
  return guarded("init", [&] {
    const CommunicatorInMaking made = std::exchange(in_making, {});
    const uint64_t context = made.id == communicator ? made.context : 0;
    required(tuner, "context") = make_tuner(context != 0, context, ranks, hosts, V);
  });
}

// Before 2.28 NCCL names no communicator. NCCL_NET overrides each one's own choice of network.
Status init_without_id(size_t ranks, size_t hosts, abi::Logger /*logger*/, void** tuner) {
  return guarded("init", [&] {
    const bool on_weft = !trimmed(variable("NCCL_NET")).empty() && !another_network_is_named();
    required(tuner, "context") = make_tuner(on_weft, 0, ranks, hosts, 3);
  });
}

Status finalize(void* tuner) {
  delete static_cast<Tuner*>(tuner);
  return Status::success;
}

// The model knows one operation at a time, and not a group that NCCL has merged.
std::optional<Method> choose(const Tuner& tuner, std::span<const Offered> offers, size_t bytes,
                             int operations) {
  const auto is_collnet = [](const Offered& offer) { return offer.method.uses_collnet(); };
  const bool all_ranks_act = tuner.pinned || std::ranges::any_of(offers, is_collnet);
  if (!tuner.model || !all_ranks_act || operations > 1) return std::nullopt;
  return tuner.model->improve(offers, bytes, tuner.may_choose_collnet);
}

// NCCL connects for a method when it first uses it, and ranks that connect for different methods
// hang before Weft hears of it. So the first operation is left alone: its connections compare the
// ranks' profiles.
std::optional<Method> follow_profile(Tuner& tuner, std::span<const Offered> offers,
                                     abi::Collective collective, size_t bytes, int operations) {
  if (!tuner.has_been_asked.exchange(true) || operations > 1) return std::nullopt;
  const std::optional<Method> method = tuner.tuning.method_for(collective, bytes);
  const auto offer = std::ranges::find(offers, method, &Offered::method);
  if (offer == offers.end()) return std::nullopt;
  const float least = std::ranges::min(offers, {}, &Offered::cost).cost;
  return offer->cost <= shunned_above * least ? method : std::nullopt;
}

// NCCL has already struck out what NCCL_ALGO and NCCL_PROTO forbid, and that stays so.
Status get_costs(void* context, abi::Collective collective, size_t bytes, int operations,
                 float* costs, int rows, int columns, int* /*channels*/) {
  auto* tuner = static_cast<Tuner*>(context);
  if (tuner == nullptr || columns != protocols) return Status::success;
  return guarded("getCollInfo", [&] {
    const std::span table(&required(costs, "table of costs"), std::max(rows, 0) * protocols);
    const auto cost_of = [&](Method method) -> float& {
      return table[static_cast<int>(method.algorithm) * protocols +
                   static_cast<int>(method.protocol)];
    };
    std::array<Offered, known_algorithms * protocols> room{};
    size_t count = 0;
    for (size_t i = 0; i < std::min(table.size(), room.size()); ++i) {
      const Method method{static_cast<Algorithm>(i / protocols),
                          static_cast<Protocol>(i % protocols)};
      if (table[i] >= 0) room[count++] = {method, table[i]};
    }
    const std::span offers(room.data(), count);
    if (std::ranges::all_of(offers, &Method::uses_collnet, &Offered::method)) return;

    std::optional<Method> chosen = follow_profile(*tuner, offers, collective, bytes, operations);
    if (!chosen && collective != abi::Collective::all_reduce) return;
    if (!chosen) chosen = choose(*tuner, offers, bytes, operations);
    for (const auto& [method, cost] : offers) {
      if (chosen ? method != chosen : method.uses_collnet()) cost_of(method) = last_resort;
    }
    if (chosen) cost_of(*chosen) = std::min(cost_of(*chosen), last_resort / 2);
  });
}

// NCCL would pad a small operation to its usual chunk, and CollNet would send all of that.
Status get_chunk_size(void* context, abi::Collective /*collective*/, size_t bytes,
                      Algorithm algorithm, Protocol /*protocol*/, int /*channels*/, size_t* size) {
  const auto* tuner = static_cast<const Tuner*>(context);
  if (tuner != nullptr && tuner->model && algorithm == Algorithm::collnet_chain &&
      size != nullptr) {
    *size = std::min(*size, round_up(std::max<size_t>(bytes, 1), least_collnet_chunk));
  }
  return Status::success;
}

template <int V>
constexpr abi::Tuner<V> make_table() {
  abi::Tuner<V> table{.name = "Weft", .finalize = finalize};
  if constexpr (V >= 5) {
    table.init = init<V>;
    table.getCollInfo = [](void* context, abi::Collective collective, size_t bytes, int operations,
                           float* costs, int rows, int columns, int /*registered*/, int* channels) {
      return get_costs(context, collective, bytes, operations, costs, rows, columns, channels);
    };
  } else {
    table.init = init_without_id;
  }
  if constexpr (V == 3) table.getCollInfo = get_costs;
  if constexpr (V >= 6) table.getChunkSize = get_chunk_size;
  return table;
}

using Symbol = void (*)();

// NCCL behaves differently as soon as it has a tuner, even one that abstains: it ignores
// NCCL_CTA_POLICY=1, for one. So each table is an indirect symbol, which `dlsym` finds only in a
// job that wants it. That depends on the environment and the profiles, which are the same on all
// ranks.
template <int V>
Symbol table_if_wanted() noexcept {
  static constinit abi::Tuner<V> table = make_table<V>();
  bool wanted = false;
  guarded("dlsym", [&] {
    wanted = (V >= 5 && collnet_is_enabled()) || survey_settings().settings.path_class ||
             !tunings_in_force().empty();
  });
  if (!wanted && V >= 5) tuner_was_withheld = true;
  return wanted ? reinterpret_cast<Symbol>(&table) : nullptr;
}

}  // namespace
}  // namespace weft

#define WEFT_EXPORT_TUNER(V)                                                       \
  extern "C" weft::Symbol weft_tuner_v##V() { return weft::table_if_wanted<V>(); } \
  extern "C" WEFT_EXPORT [[gnu::ifunc("weft_tuner_v" #V)]] void ncclTunerPlugin_v##V()

WEFT_EXPORT_TUNER(3);
WEFT_EXPORT_TUNER(5);
WEFT_EXPORT_TUNER(6);
