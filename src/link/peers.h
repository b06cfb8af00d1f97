// All the peers of a device. It moves them along, on whichever thread holds the device's lock.
#pragma once

#include <functional>
#include <unordered_map>

#include "link/peer.h"

namespace weft {

// The layers above.
class Services {
 public:
  // Gives a new peer its services.
  virtual void serve(Peer& peer) = 0;
  virtual void on_write(uint64_t completion_data, uint32_t length) = 0;

 protected:
  ~Services() = default;
};

// The device's lock guards it.
class Peers final : private Arrivals {
 public:
  // All that is passed must outlive it.
  Peers(Rails& rails, Services& services, AwakeClock& clock, const Settings& settings,
        const wire::Hello& hello, const std::string& nccl_values, Resources& resources);

  // By their tokens.
  const std::unordered_map<uint64_t, std::unique_ptr<Peer>>& all() const { return peers_; }
  // The peer at the other end, which is added unless it is known. `guess` is as for a Peer.
  Peer& peer_on(std::shared_ptr<Sideband> sideband, Identity guess);
  // Its sideband has news.
  void request_tick(uint64_t token);

  DelayedAcks& acks() { return rails_.acks(); }
  Batching& batching() { return set_.streams.batching; }

  // The data path. A peer that is idle adds nothing to any of these.
  void send_all() {
    for (RecordStream& stream : set_.streams.with_unsent) stream.send();
    rails_.ring_doorbells();
  }
  void send_due() {
    for (RecordStream& stream : set_.streams.with_unsent) {
      if (stream.due()) stream.send();
    }
    rails_.ring_doorbells();
  }
  // Returns whether anything may have happened.
  bool poll() {
    const bool read_ring = !set_.streams.awaiting_ring.empty() && read_next_ring();
    const bool found = rails_.poll(*this) || read_ring;
    active_ |= found;
    batching().count_poll(found);
    if (set_.due.empty()) return found;
    tick();
    return true;
  }

  // Notes, recovery and, when their time has come, the timers.
  void tick();
  // Whether anything has happened since the last call.
  bool take_activity() { return std::exchange(active_, false); }

  // From now on a peer is awaited until it has acknowledged each small send.
  void await_acknowledgements() { set_.streams.needs_proof = true; }

  // Fails every peer and closes the rails, so that nothing touches any buffer any more.
  void shut_down();
  DeviceReport report() const;

 private:
  void on_frame(wire::Bytes frame) override;
  void on_write(uint64_t completion_data, uint32_t length) override {
    services_.on_write(completion_data, length);
  }

  bool read_next_ring();
  void tick_due(Time now);
  void choose_peers_to_check();
  void check_peers(Time now);

  Rails& rails_;
  Services& services_;
  AwakeClock& clock_;
  const Peer::Context context_;
  Peer::Set set_;
  List<Peer> unsettled_;  // they get every tick
  std::unordered_map<uint64_t, std::unique_ptr<Peer>> peers_;
  std::vector<uint64_t> to_check_;  // tokens, since a tick may end a peer
  uint64_t checks_ = 0;
  Time checked_at_;
  Time trimmed_at_{};
  Time sampled_{};
  Time waiting_{};
  Totals of_departed_;
  bool active_ = false;
};

}  // namespace weft
