#include "nic/flusher.h"

#include "base/log.h"

namespace weft {
namespace {

// A NIC whose reads have failed for this long gets one new endpoint. Its links then probe it again,
// which shows whether it still receives. A second replacement could cut those probes short.
constexpr Time retry_time = 250ms;
// A NIC that neither reads nor receives for this long is dead, and what it wrote has crossed the
// bus. For a NIC that does receive nothing vouches, so its flush fails after `read_timeout`.
constexpr Time time_to_cross = 2s;
constexpr Time read_timeout = 10s;

}  // namespace

void GpuFlush::abandon() {
  target_ = nullptr;
  unposted_ = 0;
  release_if_done();
}

void GpuFlush::release_if_done() {
  if (!done()) return;
  region_.set(nullptr);
  unlink();
}

void Flusher::start(GpuFlush& flush, Region& region, const std::byte* target, unsigned rails) {
  under_way_.push_back(flush);
  flush.region_.set(&region);
  flush.target_ = target;
  flush.unposted_ = rails;
  flush.alive_ = 0;
  flush.started_at_ = clock_.now();
  post(flush);
}

void Flusher::post(GpuFlush& flush) {
  const Time now = clock_.now();
  for (unsigned left = flush.unposted_; left != 0; left &= left - 1) {
    Rail& rail = rails_[std::countr_zero(left)];
    const unsigned bit = 1U << rail.index();
    SharedEndpoint* endpoint = rail.shared_endpoint();
    const bool able = endpoint != nullptr && (unable_ & bit) == 0;
    if (!able && rail.was_opened_after(flush.started_at_) && rail.has_received()) {
      flush.alive_ |= bit;
    }
    if (!able && (flush.alive_ & bit) == 0 && now - rail.arrival_at() > time_to_cross) {
      flush.unposted_ &= ~bit;
      if (std::exchange(warned_, true)) continue;
      log::warn("Rail {} neither receives nor reads from the GPU, so flushes wait {} s instead",
                rail.nic().name, time_to_cross / 1s);
    } else if (!able && now - flush.started_at_ > read_timeout) {
      flush.unposted_ &= ~bit;
      flush.failure_ = format(
          "Rail {} receives, but has not been able to read from the GPU for {} s, so its writes "
          "cannot be flushed",
          rail.nic().name, read_timeout / 1s);
    } else if (endpoint != nullptr) {
      GpuFlush::Read& read = flush.reads_[rail.index()];
      read.flush = &flush;
      read.size = 1;
      endpoint->use_scratch(read);
      rail.read_locally(*this, read, *endpoint, *flush.region_.get(), flush.target_);
      flush.unposted_ &= ~bit;
      flush.posted_ |= bit;
      flush.posted_at_ = now;
    }
  }
  flush.release_if_done();
}

[[gnu::noinline]] void Flusher::on_read_ended(Rail& rail, const Event& event) {
  GpuFlush& flush = *static_cast<GpuFlush::Read*>(event.op)->flush;
  const unsigned bit = 1U << rail.index();
  flush.posted_ &= ~bit;
  if (event.type == Event::Type::done) {
    unable_ &= ~bit;
  } else {
    unable_ |= bit;
    if (flush.target_ != nullptr) flush.unposted_ |= bit;
    if (event.type == Event::Type::failed) {
      rail.count_error();
      const Time now = clock_.now();
      if (now - flush.started_at_ > retry_time && !rail.was_opened_after(flush.started_at_)) {
        rail.retire(*event.op->route->endpoint, now);
      }
    }
  }
  flush.release_if_done();
}

void Flusher::tick(Time now) {
  for (GpuFlush& flush : under_way_) {
    for (Rail& rail : rails_) {
      if ((flush.posted_ >> rail.index() & 1) == 0) continue;
      rail.retire_if_overdue(flush.reads_[rail.index()], flush.posted_at_, now);
    }
    post(flush);
  }
}

bool Flusher::abandon(const Region& region) {
  bool reading = false;
  for (GpuFlush& flush : under_way_) {
    if (!flush.uses(region)) continue;
    flush.abandon();
    reading |= !flush.done();
  }
  return reading;
}

}  // namespace weft
