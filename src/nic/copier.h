// Puts small messages into GPU memory, which the CPU must not touch. The CPU copies a message into
// a registered bounce buffer, and a NIC reads it from there into the GPU.
#pragma once

#include <deque>
#include <memory_resource>
#include <optional>

#include "base/pages.h"
#include "nic/rail.h"

namespace weft {

// One message on its way. Its owner keeps it until it has ended.
class NicCopy : public Hook<NicCopy> {
 public:
  class Owner {
   public:
    // `rail` is the NIC that wrote the bytes, or null if the copy was given up.
    virtual void on_copy_ended(NicCopy& copy, const Rail* rail) = 0;

   protected:
    ~Owner() = default;
  };

  NicCopy(Owner& owner, Region& region, std::byte* target, std::pmr::vector<std::byte> bytes)
      : owner_(owner), target_(target), bytes_(std::move(bytes)) {
    region_.set(&region);
  }

  bool uses(const Region& region) const { return region_.get() == &region; }

 private:
  friend class Copier;

  struct Read : LocalRead {
    NicCopy* copy;
  };

  Owner& owner_;
  RegionUse region_;
  std::byte* const target_;
  const std::pmr::vector<std::byte> bytes_;
  Read read_;
  unsigned rail_ = 0;
  std::optional<unsigned> bounce_buffer_;  // while the read is posted
  bool abandoned_ = false;
  Time started_at_{};
  Time posted_at_{};
};

// The device's lock guards it.
class Copier final : private LocalReader {
 public:
  // It takes messages of up to the offer's `eager_max`.
  Copier(std::deque<Rail>& rails, Registrar& registrar, const Tuning& tuning,
         const AwakeClock& clock);

  // It tries `rail` first and then the others in turn, until the peer timeout.
  void start(NicCopy& copy, const Rail& rail);
  // The copy ends at once, or else with the read that is under way.
  void abandon(NicCopy& copy);
  void tick(Time now);

 private:
  void on_read_ended(Rail& rail, const Event& event) override;
  void post_waiting();
  void post(NicCopy& copy, SharedEndpoint& endpoint);

  std::deque<Rail>& rails_;
  const AwakeClock& clock_;
  const Time timeout_;
  const size_t buffer_size_;  // each buffer begins as a unit of LL128 does
  Pages pages_;
  Region region_;
  std::vector<unsigned> free_buffers_;
  List<NicCopy, NicCopy> waiting_;  // for a bounce buffer
  List<NicCopy, NicCopy> posted_;
  List<NicCopy, NicCopy> failed_;  // until the next tick
  bool warned_ = false;
};

}  // namespace weft
