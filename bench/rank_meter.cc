// Real NCCL on a real host: one rank on a GPU of its own, as in a training job.
#include <algorithm>
#include <cstdlib>

#include "base/statistics.h"
#include "host/files.h"
#include "meter.h"
#include "nccl_log.h"
#include "nccl_rank.h"
#include "results.h"
#include "system.h"

namespace weft::bench {
namespace {

constexpr double most_batches = 1000;

std::string to_hex(const Nccl::UniqueId& id) {
  std::string text;
  for (const unsigned byte : id.bytes) text += format("{:02x}", byte);
  return text;
}

Nccl::UniqueId from_hex(std::string_view text) {
  Nccl::UniqueId id{};
  for (size_t i = 0; i < sizeof id.bytes; ++i) {
    id.bytes[i] = leading_number<unsigned char>(text.substr(2 * i, 2), 16).value();
  }
  return id;
}

class RankMeter : public Meter {
 public:
  RankMeter(const MeterOptions& options, Seat seat)
      : gpus_(Gpus::find()),
        gpu_(gpus_.all[seat.gpu % gpus_.all.size()]),
        inputs_(options.contents, options.ranks),
        rank_(options, seat.rank, options.nccl, gpus_.driver, gpu_.ordinal, inputs_) {}

  void join(const MeterOptions& options, Seat seat) {
    Nccl::UniqueId id{};
    if (seat.rank == 0) rank_.nccl().get_unique_id(&id);
    id = from_hex(answer("loaded " + (seat.rank == 0 ? to_hex(id) : "")));
    const double start = wall_seconds();
    rank_.join(id);
    // NCCL connects on first use.
    line_up();
    start_time_ = wall_seconds() - start;
    rank_.run({Op::all_to_all, 0}, 1);
    network_ = verify_network(rank_log(options.log_prefix, seat.rank), options);
  }

  std::string describe() const override {
    return format("NCCL {} over {} on {}, started in {:.3f} s", rank_.nccl().version(), network_,
                  gpu_.name, start_time_);
  }

  Sample measure(const Turn& turn) override {
    const auto [point, duration, expected] = turn;
    const bool is_first = expected == 0;
    const double repeats =
        is_first ? 1 : std::floor(std::clamp(duration / 4 / expected, 1.0, longest_batch));
    const double batches =
        is_first ? 1 : std::clamp(duration / repeats / expected, 1.0, most_batches);
    if (point.op == Op::dispatch) rank_.open_dispatch();
    // An operation that outlasts a turn warms up in the point's first turn alone.
    if (expected < duration) rank_.run(point, 1);
    rank_.clear_output(point);
    line_up();

    std::vector<double> times(static_cast<size_t>(batches));
    const double cpu_start = cpu_seconds();
    const double start = wall_seconds();
    for (double& time : times) {
      const double batch_start = wall_seconds();
      rank_.run(point, static_cast<unsigned>(repeats));
      time = (wall_seconds() - batch_start) / repeats;
    }
    const double cores = (cpu_seconds() - cpu_start) / (wall_seconds() - start);
    rank_.verify(point);
    return {median(times), cores};
  }

 private:
  // Returns when every rank has come this far.
  void line_up() { rank_.run({Op::all_reduce, 0}, 1); }

  Gpus gpus_;
  Gpu gpu_;
  Inputs inputs_;
  NcclRank rank_;
  std::string network_;
  double start_time_ = 0;  // of the communicator, in seconds
};

}  // namespace

std::unique_ptr<Meter> make_rank_meter(const MeterOptions& options) {
  const Seat seat = options.seat.value();
  setenv("NCCL_MNNVL_ENABLE", "0", 0);  // NVLink between hosts would leave the network idle
  direct_log(rank_log(options.log_prefix, seat.rank));
  const Nccl loaded(options.nccl);  // before the driver, since PyTorch's RCCL brings its own HIP
  auto meter = std::make_unique<RankMeter>(options, seat);
  try {
    meter->join(options, seat);
  } catch (const std::exception& error) {
    give_up(error.what());  // freeing the buffers might wait for a kernel that never ends
  }
  return meter;
}

}  // namespace weft::bench
