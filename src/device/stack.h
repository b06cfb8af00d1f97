// The layers of one device, put together: rails, peers, and the protocols on them. It has no
// lock, thread or socket, so a simulation can run many of it in one thread.
#pragma once

#include "link/peers.h"
#include "message/connections.h"
#include "nic/region_cache.h"
#include "onesided/group.h"

namespace weft {

// The device's lock guards it.
class Stack final : private Services {
 public:
  // All that it refers to must outlive the stack.
  struct Parts {
    std::span<const Nic> nics;
    const Tuning& tuning;
    const Settings& settings;
    const wire::Hello& hello;
    const std::string& nccl_values;
    AwakeClock& clock;
    int traffic_class;
    Resources& resources;
    uint64_t first_tag;
    void* owner;  // for Pools
  };

  explicit Stack(const Parts& parts)
      : rails(parts.nics, parts.tuning, parts.clock, parts.resources.workers,
              parts.resources.listeners, parts.traffic_class),
        regions(parts.settings.mr_cache),
        pools{parts.owner,
              {parts.first_tag, parts.tuning.most_posted_ahead},
              ArrivalRoom(parts.tuning.most_arrivals)},
        peers(rails, *this, parts.clock, parts.settings, parts.hello, parts.nccl_values,
              parts.resources) {}

  ~Stack() { peers.shut_down(); }

  // Notes, recovery, timers, and one-sided operations that wait for room.
  void tick() {
    peers.tick();
    for (onesided::Group& group : groups) group.advance();
    peers.send_all();
  }

  Rails rails;
  RegionCache regions;
  ParcelSender::Pools parcel_pools;
  ParcelReceiver::Set parcel_receivers;
  Pools pools;
  Listeners listeners;
  onesided::GroupListeners group_listeners;
  List<onesided::Group> groups;
  Peers peers;

 private:
  void serve(Peer& peer) override {
    peer.add_service(wire::Layer::parcel,
                     std::make_unique<Parcels>(peer, parcel_pools, parcel_receivers));
    peer.add_service(wire::Layer::message, std::make_unique<Connections>(peer, pools, listeners));
    peer.add_service(wire::Layer::onesided,
                     std::make_unique<onesided::Channels>(peer, group_listeners));
  }

  void on_write(uint64_t completion_data, uint32_t length) override {
    const auto data = wire::CompletionData::unpack(completion_data);
    if (data.ticket == data.parcel_ticket) return parcel_receivers.on_chunk_written(data);
    on_chunk_written(pools, completion_data, length);
  }
};

}  // namespace weft
