#include "tools/bench/trials.h"

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <numeric>

#include "base/settings_values.h"
#include "host/files.h"
#include "tools/bench/put_traffic.h"

namespace weft {
namespace {

// Below this a stream is a matter of messages rather than of bytes.
constexpr size_t bulk_size = 4096;

// The most operations that NCCL starts for one rank in a pass of its loop.
constexpr size_t longest_run = 32;

// The largest of the ranks' values, which is also how a rank that measured nothing learns it.
double worst(const Bench& bench, double mine) {
  for (const auto& theirs : bench.team.exchange(std::vector{mine}, bench.patience)) {
    if (theirs.empty()) throw Error(Status::remote_error, "another process has failed");
    mine = std::max(mine, theirs[0]);
  }
  return mine;
}

NetHandle swap_handles(const Bench& bench, const NetHandle& own) {
  const auto handles = bench.team.exchange(std::vector{own}, bench.patience);
  const std::vector<NetHandle>& theirs = handles[1 - bench.team.rank()];
  if (theirs.empty()) throw Error(Status::remote_error, "the other process has failed");
  return theirs[0];
}

// Two processes, connected and with their data verified.
class Rally {
 public:
  Rally(const Bench& bench, const std::vector<size_t>& sizes)
      : bench_(bench),
        buffers_(stream_depth * *std::max_element(sizes.begin(), sizes.end()) +
                 Traffic::guard_size),
        duplex_(bench.plugin, bench.device, buffers_.out(), buffers_.in()) {
    const NetHandle theirs = swap_handles(bench, duplex_.handle());
    traffic().connect(theirs);
    for (const size_t size : sizes) traffic().verify(size);
    fill_with(bench.contents, buffers_.out(), bench.team.rank());
  }

  bool leads() const { return bench_.team.rank() == 0; }
  Traffic traffic() {
    return {duplex_, leads(), SteadyClock::now() + bench_.duration + bench_.patience};
  }

  double latency(size_t size) { return worst(bench_, traffic().latency(size, bench_.duration)); }

  double message_rate(size_t size) {
    traffic().stream(leads(), size, bench_.warm_up);
    return worst(bench_, traffic().stream(leads(), size, bench_.duration));
  }

 private:
  const Bench& bench_;
  Buffers buffers_;
  Duplex duplex_;
};

struct Usage {
  double resident_bytes = 0;
  double descriptors = 0;
};

Usage usage_of(LoadedPlugin& plugin) {
  plugin.forget_log();
  malloc_trim(0);
  const auto pages = parse_count(fields(read_line("/proc/self/statm"), " ").at(1));
  return {1.0 * pages.value_or(0) * getpagesize(), 1.0 * list_directory("/proc/self/fd").size()};
}

// Pairs of connections, over each of which one number has crossed each way. All of them register
// the same memory, as NCCL's connections do.
class Mesh {
 public:
  // A pair for each entry of `peers`. Two ranks must list one another equally often.
  Mesh(const Bench& bench, const std::vector<size_t>& peers, const Buffers& buffers)
      : bench_(bench), deadline_(SteadyClock::now() + bench.patience) {
    std::vector<Offer> mine;
    for (const size_t peer : peers) {
      pairs_.emplace_back(bench.plugin, bench.device, buffers.out(), buffers.in());
      mine.push_back({peer, pairs_.back().handle()});
    }
    connect(peers, bench.team.exchange(mine, bench.patience));
    greet(peers);
  }

 private:
  struct Offer {
    size_t to;
    NetHandle handle;
  };

  // Calls `step` for each pair, in turn, until it has returned true for all.
  template <class Step>
  void for_all_pairs(const char* doing, Step step) const {
    std::vector<size_t> pending(pairs_.size());
    std::iota(pending.begin(), pending.end(), 0);
    for (std::erase_if(pending, step); !pending.empty(); std::erase_if(pending, step)) {
      keep_waiting(deadline_, doing);
    }
  }

  void connect(const std::vector<size_t>& peers, const std::vector<std::vector<Offer>>& offers) {
    std::vector<NetHandle> theirs;
    std::vector<size_t> next(offers.size());
    for (const size_t peer : peers) {
      size_t& i = next[peer];
      while (i < offers[peer].size() && offers[peer][i].to != bench_.team.rank()) ++i;
      if (i == offers[peer].size()) throw Error(Status::remote_error, "process {} failed", peer);
      theirs.push_back(offers[peer][i++].handle);
    }
    for_all_pairs("connecting", [&](size_t i) { return pairs_[i].try_connect(theirs[i]); });
  }

  void greet(const std::vector<size_t>& peers) {
    struct Transfer {
      void* request = nullptr;
      bool done = false;
    };
    constexpr size_t size = sizeof(size_t);
    const size_t me = bench_.team.rank();
    std::memcpy(pairs_[0].out().data(), &me, size);
    std::memset(pairs_[0].in().data(), 0xff, pairs_.size() * size);
    std::vector<std::array<Transfer, 2>> transfers(pairs_.size());
    for_all_pairs("waiting for a message", [&](size_t i) {
      auto& [in, out] = transfers[i];
      if (in.request == nullptr) in.request = pairs_[i].try_receive(i * size, size);
      if (out.request == nullptr) out.request = pairs_[i].try_send(0, size);
      for (Transfer& it : transfers[i]) {
        it.done = it.done || (it.request != nullptr && pairs_[i].test(it.request));
      }
      return in.done && out.done;
    });
    if (std::memcmp(pairs_[0].in().data(), peers.data(), peers.size() * size) != 0) {
      throw Error(Status::internal_error, "a message arrived on the wrong connection, or damaged");
    }
  }

  const Bench& bench_;
  SteadyClock::time_point deadline_;
  std::deque<Duplex> pairs_;
};

// What a mesh costs the process that it costs most, divided by `count`.
std::vector<Figure> cost_of_mesh(const Bench& bench, const std::vector<size_t>& peers,
                                 const Buffers& buffers, const std::string& name, double count) {
  const Usage before = usage_of(bench.plugin);
  bench.team.barrier(bench.patience);
  const auto start = SteadyClock::now();
  const Mesh mesh(bench, peers, buffers);
  const double time = worst(bench, in_seconds(SteadyClock::now() - start));
  const Usage after = usage_of(bench.plugin);
  return {{format("time{}", name), "s", time / count},
          {format("memory{}", name), "B",
           worst(bench, std::max(0.0, after.resident_bytes - before.resident_bytes)) / count},
          {format("descriptors{}", name), "",
           worst(bench, std::max(0.0, after.descriptors - before.descriptors)) / count}};
}

}  // namespace

std::vector<Figure> Bench::latency(const std::vector<size_t>& sizes) const {
  Rally rally(*this, sizes);
  std::vector<Figure> figures;
  figures.reserve(sizes.size());
  for (const size_t size : sizes) {
    figures.push_back({format("latency, {}", size_text(size)), "s", rally.latency(size)});
  }
  return figures;
}

std::vector<Figure> Bench::bandwidth(const std::vector<size_t>& sizes) const {
  Rally rally(*this, sizes);
  std::vector<Figure> figures;
  for (const size_t size : sizes) {
    const double rate = rally.message_rate(size);
    figures.push_back(size < bulk_size
                          ? Figure{format("message rate, {}", size_text(size)), "msg/s", rate}
                          : Figure{format("bandwidth, {}", size_text(size)), "B/s", rate * size});
  }
  return figures;
}

// The messages are timed before there is a group, whose threads might slow them.
std::vector<Figure> Bench::one_sided(const std::vector<size_t>& sizes) const {
  struct Messages {
    size_t size;
    double rate;
    double round_trip;
  };
  std::vector<Messages> baselines;
  Rally rally(*this, sizes);
  baselines.reserve(sizes.size());
  for (const size_t size : sizes) {
    baselines.push_back({size, rally.message_rate(size), 2 * rally.latency(size)});
  }

  const int rank = static_cast<int>(team.rank());
  const RmaComm comm({.file = plugin.file(), .device = device, .rank = rank}, [&](auto& own) {
    std::vector<NetHandle> both(2, swap_handles(*this, own));
    both[rank] = own;
    return both;
  });
  PutTraffic puts(comm, rank, std::ranges::max(sizes), patience);
  using enum PutTraffic::Kind;
  const auto rate = [&](PutTraffic::Kind kind, size_t size, PutTraffic::Pace pace) {
    puts.stream(kind, size, pace, warm_up);
    return worst(*this, puts.stream(kind, size, pace, duration));
  };
  const PutTraffic::Pace as_messages{stream_depth, stream_depth};
  const PutTraffic::Pace singly{stream_depth, 1};
  const PutTraffic::Pace full_queue{static_cast<size_t>(comm.depth()), longest_run, true};

  std::vector<Figure> figures;
  for (const Messages& messages : baselines) {
    const size_t size = messages.size;
    const auto named = [&](const char* what) { return format("{}: {}", size_text(size), what); };
    const auto add = [&](const char* what, const char* unit, double value, double of_messages) {
      figures.push_back({named(what), unit, value});
      figures.push_back({named(what) + " / messages", "", value / of_messages});
    };
    const auto add_rate = [&](const char* what, double value) {
      add(what, "msg/s", value, messages.rate);
    };
    figures.push_back({named("messages"), "msg/s", messages.rate});
    add_rate("puts", rate(put, size, as_messages));
    add_rate("puts with a signal", rate(put_with_signal, size, as_messages));
    add_rate("puts with a signal, one a pass", rate(put_with_signal, size, singly));
    add_rate("puts with a signal, full queue", rate(put_with_signal, size, full_queue));
    if (comm.can_get()) add_rate("gets", rate(get, size, as_messages));
    if (size == sizes.front()) add_rate("signals alone", rate(put_with_signal, 0, as_messages));
    figures.push_back({named("round trip of messages"), "s", messages.round_trip});
    add("round trip of puts", "s", worst(*this, puts.round_trip(size, duration)),
        messages.round_trip);
  }
  return figures;
}

std::vector<Figure> Bench::connections(size_t pairs) const {
  const Buffers buffers(pairs * sizeof(size_t));
  const size_t peer = 1 - team.rank();
  const Mesh first(*this, {peer}, buffers);  // bears what is paid once for each peer
  return cost_of_mesh(*this, std::vector(pairs, peer), buffers,
                      format(" per pair, {} pairs", pairs), pairs);
}

std::vector<Figure> Bench::all_to_all() const {
  const Buffers buffers(team.size() * sizeof(size_t));
  std::vector<size_t> peers;
  for (size_t step = 1; step < team.size(); ++step) {
    peers.push_back((team.rank() + step) % team.size());
  }
  return cost_of_mesh(*this, peers, buffers, format(", {} processes all to all", team.size()), 1);
}

}  // namespace weft
