// The channels to one peer, in all groups. It hands each record to the one that it names.
#pragma once

#include <unordered_map>

#include "onesided/channel.h"

namespace weft::onesided {

// A rank that has asked to join the group of a listener.
struct Applicant {
  uint64_t peer;  // its token
  wire::Join join;
};

// By the token in the listener's handle.
using GroupListeners = std::unordered_map<uint64_t, std::vector<Applicant>>;

// The device's lock guards it.
class Channels final : public Service {
 public:
  Channels(Peer& peer, GroupListeners& listeners) : peer_(peer), listeners_(listeners) {}

  static Channels& of(const Peer& peer) {
    return static_cast<Channels&>(peer.service(wire::Layer::onesided));
  }

  // Asks the rank behind `listener` to let `our_rank` join it.
  Channel& open(GroupState& group, uint32_t rank, uint64_t listener, uint32_t our_rank);
  void remove(const Channel& channel) { channels_.erase(channel.id()); }

  bool on_record(const wire::Record& record) override;
  void resend_keys() override;
  void on_peer_failed(Status status) override;
  bool unused() const override { return channels_.empty(); }

 private:
  Channel* find(uint32_t id) const;
  bool on_join(const wire::Join& join, wire::Bytes);
  bool on_puts(const wire::Puts& puts, wire::Bytes);

  Peer& peer_;
  GroupListeners& listeners_;
  std::unordered_map<uint32_t, std::unique_ptr<Channel>> channels_;
  uint32_t last_id_ = 0;
};

}  // namespace weft::onesided
