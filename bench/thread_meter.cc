// Real NCCL, with a thread for each rank, on one GPU or spread over all that are visible.
#include <algorithm>
#include <cstdlib>
#include <mutex>

#include "base/text.h"
#include "hosts.h"
#include "meter.h"
#include "nccl_rank.h"
#include "results.h"
#include "system.h"
#include "team.h"

namespace weft::bench {
namespace {

// Well short of CUDA's launch queue, which blocks the other ranks' launches when it is full.
constexpr double longest_batch = 100;

void prepare_environment() {
  // On a shared GPU, allocating or loading code waits for the other rank's kernel, which waits for
  // this rank's. So do both at the start, and give every stream a hardware queue.
  setenv("NCCL_RUNTIME_CONNECT", "0", 0);
  setenv("CUDA_MODULE_LOADING", "EAGER", 0);
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
  setenv("NCCL_RAS_ENABLE", "0", 0);  // every copy would ask for the same port
  setenv("NCCL_MNNVL_ENABLE", "0", 0);
  setenv("NCCL_IB_DISABLE", "1", 0);
  setenv("NCCL_DEBUG", "INFO", 1);
  setenv("NCCL_DEBUG_SUBSYS", "INIT,NET", 1);
}

class NcclMeter : public Meter {
 public:
  NcclMeter(const MeterOptions& options, const Hosts& hosts)
      : ranks_(options.ranks), team_(options.ranks) {
    prepare_environment();
    setenv("NCCL_SOCKET_IFNAME", hosts.interface(), 1);
    check_cuda(cudaGetDeviceCount(&gpus_));
    std::mutex one_at_a_time;
    team_.run([&](unsigned rank) {
      const std::scoped_lock lock(one_at_a_time);
      hosts.enter(rank);
      check_cuda(cudaSetDevice(static_cast<int>(rank) % gpus_));
      ranks_[rank] = std::make_unique<NcclRank>(options, rank);
    });
    ncclUniqueId id;
    team_.run([&](unsigned rank) {
      if (rank == 0) nccl().check(nccl().ncclGetUniqueId(&id));  // it listens on the caller's host
    });
    const double start = wall_seconds();
    team_.run([&](unsigned rank) { ranks_[rank]->join(id); });
    start_time_ = wall_seconds() - start;
    for (const auto& rank : ranks_) network_ = rank->nccl().verify_transport();
  }

  std::string describe() const override {
    cudaDeviceProp gpu{};
    check_cuda(cudaGetDeviceProperties(&gpu, 0));
    return format("NCCL {} over {} on {} x {}, started in {:.3f} s", nccl().version(), network_,
                  std::min<size_t>(gpus_, ranks_.size()), gpu.name, start_time_);
  }

  Sample measure(Point point, double duration) override {
    if (point.op == Op::all_to_all || point.op == Op::send_receive) connect_pairs();
    if (point.op == Op::dispatch) team_.run([&](unsigned rank) { ranks_[rank]->open_dispatch(); });
    // An operation that outlasts a turn warms up in the point's first turn alone.
    if (std::exchange(point_, point) != point || latest_ < duration) latest_ = time_batch(point, 1);
    team_.run([&](unsigned rank) { ranks_[rank]->clear_output(point); });

    std::vector<double> times;
    const double cpu_start = cpu_seconds();
    const double start = wall_seconds();
    do {
      const double repeats = std::clamp(duration / 4 / latest_, 1.0, longest_batch);
      latest_ = times.emplace_back(time_batch(point, static_cast<unsigned>(repeats)));
    } while (wall_seconds() - start < duration);
    const double cores = (cpu_seconds() - cpu_start) / (wall_seconds() - start);

    team_.run([&](unsigned rank) { ranks_[rank]->verify(point); });
    return {median(times), cores / static_cast<double>(ranks_.size())};
  }

 private:
  const NcclCopy& nccl() const { return ranks_[0]->nccl(); }

  // Send and receive connect on first use, and that allocates. When all pairs connect in one call,
  // no rank launches a kernel before every other has finished.
  void connect_pairs() {
    if (!std::exchange(pairs_connected_, true)) time_batch({Op::all_to_all, 0}, 1);
  }

  // The seconds for each operation, from the last rank's start to the last rank's end.
  double time_batch(Point point, unsigned repeats) {
    std::vector<double> starts(ranks_.size());
    std::vector<double> ends(ranks_.size());
    team_.run([&](unsigned rank) {
      starts[rank] = wall_seconds();
      ranks_[rank]->run(point, repeats);
      ends[rank] = wall_seconds();
    });
    return (std::ranges::max(ends) - std::ranges::max(starts)) / repeats;
  }

  std::vector<std::unique_ptr<NcclRank>> ranks_;
  Team team_;
  int gpus_ = 0;
  std::string network_;
  double start_time_ = 0;  // of the communicator, in seconds
  bool pairs_connected_ = false;
  Point point_;        // of the latest turn
  double latest_ = 0;  // seconds for one operation in the latest batch
};

}  // namespace

std::unique_ptr<Meter> make_nccl_meter(const MeterOptions& options, const Hosts& hosts) {
  return std::make_unique<NcclMeter>(options, hosts);
}

}  // namespace weft::bench
