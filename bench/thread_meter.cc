// Real NCCL on one machine, on one GPU or spread over all that are visible.
//
// Processes that share a GPU are time-sliced, at milliseconds a turn. Threads are not, but NCCL
// reads NCCL_HOSTID once for each loaded library. So every rank is a thread with a private copy of
// NCCL and of its plugin, which believes that it has a host to itself.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>

#include "base/statistics.h"
#include "base/text.h"
#include "hosts.h"
#include "meter.h"
#include "nccl_log.h"
#include "nccl_rank.h"
#include "results.h"
#include "system.h"
#include "threads.h"

namespace weft::bench {
namespace {

// The loader knows a library by its inode and its name, so the copy's descriptor stays open.
std::string private_copy(const std::string& path) {
  const Descriptor original(open(path.c_str(), O_RDONLY), "open " + path);
  const std::string name = path.substr(path.rfind('/') + 1);
  const int copy = static_cast<int>(checked(memfd_create(name.c_str(), 0), "make a file"));
  while (checked(sendfile(copy, original.get(), nullptr, 1 << 30), "copy " + path) > 0) {
  }
  return format("/proc/self/fd/{}", copy);
}

void prepare_environment() {
  // On a shared GPU, allocating or loading code waits for the other rank's kernel, which waits for
  // this rank's. So do both at the start, and give every stream a hardware queue.
  setenv("NCCL_RUNTIME_CONNECT", "0", 0);
  setenv("CUDA_MODULE_LOADING", "EAGER", 0);
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
  setenv("NCCL_RAS_ENABLE", "0", 0);  // every copy would ask for the same port
  setenv("NCCL_MNNVL_ENABLE", "0", 0);
  setenv("NCCL_IB_DISABLE", "1", 0);
}

class ThreadMeter : public Meter {
 public:
  ThreadMeter(const MeterOptions& options, const Hosts& hosts, const std::string& file)
      : gpus_(Gpus::find()),
        inputs_(options.contents, options.ranks),
        ranks_(options.ranks),
        threads_(options.ranks) {
    setenv("NCCL_SOCKET_IFNAME", hosts.interface(), 1);
    std::mutex one_at_a_time;
    threads_.run([&](unsigned rank) {
      const std::scoped_lock lock(one_at_a_time);
      hosts.enter(rank);
      load_rank(options, rank, file);
    });
    Nccl::UniqueId id{};
    threads_.run([&](unsigned rank) {
      if (rank == 0) nccl().get_unique_id(&id);  // it listens on the caller's host
    });
    const double start = wall_seconds();
    threads_.run([&](unsigned rank) { ranks_[rank]->join(id); });
    start_time_ = wall_seconds() - start;
    for (unsigned rank = 0; rank < ranks_.size(); ++rank) verify_transport(options, rank);
  }

  std::string describe() const override {
    return format("NCCL {} over {} on {} x {}, started in {:.3f} s", nccl().version(), network_,
                  std::min(gpus_.all.size(), ranks_.size()), gpus_.all[0].name, start_time_);
  }

  Sample measure(const Turn& turn) override {
    const Point point = turn.point;
    const double duration = turn.duration;
    if (point.op == Op::all_to_all || point.op == Op::send_receive) connect_pairs();
    if (point.op == Op::dispatch)
      threads_.run([&](unsigned rank) { ranks_[rank]->open_dispatch(); });
    // An operation that outlasts a turn warms up in the point's first turn alone.
    if (std::exchange(point_, point) != point || latest_ < duration) latest_ = time_batch(point, 1);
    threads_.run([&](unsigned rank) { ranks_[rank]->clear_output(point); });

    std::vector<double> times;
    const double cpu_start = cpu_seconds();
    const double start = wall_seconds();
    do {
      const double repeats = std::clamp(duration / 4 / latest_, 1.0, longest_batch);
      latest_ = times.emplace_back(time_batch(point, static_cast<unsigned>(repeats)));
    } while (wall_seconds() - start < duration);
    const double cores = (cpu_seconds() - cpu_start) / (wall_seconds() - start);

    threads_.run([&](unsigned rank) { ranks_[rank]->verify(point); });
    return {median(times), cores / static_cast<double>(ranks_.size())};
  }

 private:
  const Nccl& nccl() const { return ranks_[0]->nccl(); }

  // Changes the environment, so no two threads may call it at once.
  void load_rank(const MeterOptions& options, unsigned rank, const std::string& file) {
    const std::string plugin = options.plugin.empty() ? "none" : private_copy(options.plugin);
    setenv("NCCL_HOSTID", format("host{}", rank).c_str(), 1);
    setenv("NCCL_NET_PLUGIN", plugin.c_str(), 1);
    direct_log(rank_log(options.log_prefix, rank));
    const int gpu = gpus_.all[rank % gpus_.all.size()].ordinal;
    ranks_[rank] =
        std::make_unique<NcclRank>(options, rank, private_copy(file), gpus_.driver, gpu, inputs_);
    // A communicator of one rank makes the copy read those variables now, and keeps the plugin
    // loaded.
    void* alone = nullptr;
    ranks_[rank]->nccl().init_all(&alone, 1, &gpu);
  }

  // A rank's buffers belong to its thread, so a failure ends the process without freeing them.
  void verify_transport(const MeterOptions& options, unsigned rank) try {
    const std::string log = rank_log(options.log_prefix, rank);
    network_ = verify_network(log, options);
    if (goes_around_network(log)) give_up("some connections go around " + network_);
  } catch (const Error& error) {
    give_up(error.what());
  }

  // Send and receive connect on first use, and that allocates. When all pairs connect in one call,
  // no rank launches a kernel before every other has finished.
  void connect_pairs() {
    if (!std::exchange(pairs_connected_, true)) time_batch({Op::all_to_all, 0}, 1);
  }

  // The seconds for each operation, from the last rank's start to the last rank's end.
  double time_batch(Point point, unsigned repeats) {
    std::vector<double> starts(ranks_.size());
    std::vector<double> ends(ranks_.size());
    threads_.run([&](unsigned rank) {
      starts[rank] = wall_seconds();
      ranks_[rank]->run(point, repeats);
      ends[rank] = wall_seconds();
    });
    return (std::ranges::max(ends) - std::ranges::max(starts)) / repeats;
  }

  Gpus gpus_;
  Inputs inputs_;
  std::vector<std::unique_ptr<NcclRank>> ranks_;
  Threads threads_;
  std::string network_;
  double start_time_ = 0;  // of the communicator, in seconds
  bool pairs_connected_ = false;
  Point point_;        // of the latest turn
  double latest_ = 0;  // seconds for one operation in the latest batch
};

}  // namespace

std::unique_ptr<Meter> make_thread_meter(const MeterOptions& options, const Hosts& hosts) {
  prepare_environment();
  const std::string file = options.nccl.empty() ? find_nccl() : options.nccl;
  const Nccl loaded(file);  // before the driver, since PyTorch's RCCL brings its own HIP
  return std::make_unique<ThreadMeter>(options, hosts, file);
}

}  // namespace weft::bench
