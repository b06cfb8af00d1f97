// All the rails of a device. It polls them, and hands each event to whom it concerns.
#pragma once

#include "nic/copier.h"
#include "nic/delayed_acks.h"
#include "nic/flusher.h"

namespace weft {

// What peers send unasked.
class Arrivals {
 public:
  virtual void on_frame(wire::Bytes frame) = 0;
  virtual void on_write(uint64_t completion_data, uint32_t length) = 0;

 protected:
  ~Arrivals() = default;
};

// The device's lock guards it, except where Rail and Registrar say otherwise.
class Rails {
 public:
  // Opens all but the standby rails. `nics` must outlive it.
  Rails(std::span<const Nic> nics, const Tuning& tuning, const AwakeClock& clock, Workers& workers,
        StreamListeners& listeners, int traffic_class);
  ~Rails() { close_all(); }

  const Tuning& tuning() const { return tuning_; }
  Rail& operator[](size_t index) { return rails_[index]; }
  auto begin() { return rails_.begin(); }
  auto end() { return rails_.end(); }
  // The names of all but the standby rails, as NCCL knows the device.
  const std::string& name() const { return name_; }
  Registrar& registrar() { return registrar_; }
  Flusher& flusher() { return flusher_; }
  // There is one if messages for GPU memory can come in the record stream.
  Copier& copier() { return copier_.value(); }

  DelayedAcks& acks() { return acks_; }
  // For endpoints that are opened from now on.
  void set_traffic_class(int traffic_class) { traffic_class_ = traffic_class; }

  // A region's keys, up to the last rail that has ever been open. They are stored in `space`, which
  // has room for wire::Keys.
  wire::Bytes keys_of(const Region& region, std::span<std::byte> space) const {
    for (unsigned rail = 0; rail < keyed_rails_; ++rail) {
      const uint64_t key = region.key(rail);
      std::memcpy(&space[rail * sizeof key], &key, sizeof key);
    }
    return space.first(keyed_rails_ * sizeof(uint64_t));
  }

  // Returns whether anything happened.
  bool poll(Arrivals& arrivals) {
    bool any = false;
    for (const auto& [rail, lane] : polled_) {
      lane->collect(events_);
      if (events_.empty()) continue;
      handle_events(*rail, arrivals);
      any = true;
    }
    return any;
  }

  // Most calls have nothing to ring. They must not look at the lanes, since what they would read
  // lies in cache lines that the workers keep writing.
  void ring_doorbells() {
    if (!context_.doorbell_due) return;
    context_.doorbell_due = false;
    for (const auto& [rail, lane] : polled_) lane->ring_doorbell();
  }

  void answer_calls();
  // Call it after `poll`. Returns whether it has closed endpoints, which makes for more events.
  bool tick(Time now);

  // What a worker has thrown since the last call, or "". Its lane may have lost any completion.
  std::string take_worker_error();

  // As in Rail. `begin_opening` gives a rail that needs it, if there is one.
  Rail* begin_opening(Time now);
  void open(Rail& rail) { rail.open(registrar_, traffic_class_); }
  void end_opening(Rail& rail, Time now);

  void stop_workers();
  // The providers let go of every buffer. A last `poll` gives the events.
  void close_all();

 private:
  void handle_events(Rail& rail, Arrivals& arrivals);
  void on_receive(Rail& rail, const Event& event, Arrivals& arrivals);
  void list_polled_lanes();

  const Tuning tuning_;
  std::string name_;
  std::atomic<int> traffic_class_;
  LaneContext context_;
  DelayedAcks acks_;
  std::deque<Rail> rails_;
  Registrar registrar_;
  Flusher flusher_;
  std::optional<Copier> copier_;
  unsigned keyed_rails_ = 0;
  std::vector<std::pair<Rail*, Lane*>> polled_;
  std::vector<Event> events_;
};

}  // namespace weft
