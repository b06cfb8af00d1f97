// The GPU flush: a read from the GPU through each NIC that wrote to it. The read cannot pass the
// writes on the way to the GPU, so when it returns they are visible to kernels.
#pragma once

#include <deque>
#include <string>

#include "nic/rail.h"

namespace weft {

// Its owner keeps it until it is done.
class GpuFlush : public Hook<GpuFlush> {
 public:
  bool done() const { return (unposted_ | posted_) == 0; }
  // Why it ended without having flushed, or "".
  const std::string& failure() const { return failure_; }
  bool uses(const Region& region) const { return region_.get() == &region; }
  // Posts nothing more, so that it is done once its reads have ended.
  void abandon();

 private:
  friend class Flusher;

  struct Read : LocalRead {
    GpuFlush* flush;
  };

  void release_if_done();

  RegionUse region_;
  const std::byte* target_ = nullptr;  // null once it is abandoned
  std::array<Read, wire::max_rails> reads_;
  unsigned unposted_ = 0;  // bits, by rail
  unsigned posted_ = 0;
  unsigned alive_ = 0;  // the rails that have received on an endpoint newer than the flush
  Time started_at_{};
  Time posted_at_{};
  std::string failure_;
};

// The device's lock guards it.
class Flusher final : private LocalReader {
 public:
  Flusher(std::deque<Rail>& rails, const AwakeClock& clock) : rails_(rails), clock_(clock) {}

  // `rails` has a bit for each rail that may have written since it was last flushed.
  void start(GpuFlush& flush, Region& region, const std::byte* target, unsigned rails);
  void tick(Time now);

  // Abandons every flush of the region. Returns whether any is still reading.
  bool abandon(const Region& region);

 private:
  void on_read_ended(Rail& rail, const Event& event) override;
  void post(GpuFlush& flush);

  std::deque<Rail>& rails_;
  const AwakeClock& clock_;
  List<GpuFlush, GpuFlush> under_way_;
  unsigned unable_ = 0;  // a bit for each rail whose last read did not succeed
  bool warned_ = false;
};

}  // namespace weft
