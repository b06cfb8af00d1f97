// One NIC of a device: its lanes, and the endpoints on them.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "nic/connected_endpoint.h"
#include "nic/lane.h"
#include "nic/region.h"
#include "nic/shared_endpoint.h"
#include "report/report.h"

namespace weft {

// How long a link on a shared endpoint may take to drain, before the endpoint is replaced.
inline constexpr Time drain_time = 500ms;

class Rail;

class LocalReader {
 public:
  virtual void on_read_ended(Rail& rail, const Event& event) = 0;

 protected:
  ~LocalReader() = default;
};

// A NIC's read of its own host's memory.
struct LocalRead : Op {
  LocalReader* reader;
};

// The device's lock guards it, except during `open`.
//
// Opening a rail, and replacing its shared endpoint, can take long: the provider may wait for sends
// in flight, and GPU memory may have to be registered again. So `begin_opening` takes the rail out
// of use, any thread calls `open` without the lock, and `end_opening` puts it back.
class Rail final : private EndpointOwner {
 public:
  // Its lanes are numbered from `first_lane`. A standby rail stays closed until it is wanted.
  Rail(const Nic& nic, unsigned index, unsigned first_lane, bool standby, LaneContext& context);
  ~Rail();

  const Nic& nic() const override { return nic_; }
  unsigned index() const { return index_; }
  // While it is not, nothing of its lanes or endpoints may be touched.
  bool in_use() const { return in_use_; }

  void want_open() { wanted_ = true; }
  bool was_wanted() const { return wanted_; }
  bool needs_opening(Time now) const;
  void begin_opening();
  void open(Registrar& registrar, int traffic_class);
  void end_opening(Time now);

  std::span<const std::unique_ptr<Lane>> lanes() const { return lanes_; }
  // Lane 0 has no worker, and carries the frames.
  Lane& lane(unsigned number) const { return *lanes_[number]; }
  unsigned worker_lane(unsigned turn) const { return workers_ == 0 ? 0 : 1 + turn % workers_; }

  // Whether `endpoint_for` has one to give.
  bool accepts_links() const;
  // The shared endpoint, or a new one where each link has its own. Throws if it will not open.
  BufferedEndpoint& endpoint_for(unsigned lane, bool with_frames, Approach& approach);
  // Null unless there is one that accepts work.
  SharedEndpoint* shared_endpoint() const { return accepts_links() ? shared_.get() : nullptr; }

  // For after a fault. Where subnets share a switch, another NIC may have answered ARP for this
  // one.
  void correct_arp(const IpAddress& peer) const;

  // Hands the calls that have come in to their connected endpoints.
  void answer_calls();
  StreamListeners& listeners() const override { return context_.listeners; }

  // Reads from `source` into the buffer that `read` names.
  void read_locally(LocalReader& reader, LocalRead& read, SharedEndpoint& endpoint,
                    const Region& region, const std::byte* source);
  // A NIC that does not finish such a read has its endpoint replaced, which ends it.
  void retire_if_overdue(const LocalRead& read, Time posted_at, Time now);

  // Withdraws every link from the endpoint, which closes once they have drained or had their time.
  void retire(BufferedEndpoint& endpoint, Time now) override;
  // Closes the retired endpoints that are not shared. Returns whether there were any.
  bool close_retired();
  // Frees the closed endpoints that every link has left. Their events must have been handled.
  void free_closed();
  void close_all(Registrar& registrar);

  void count_sent(size_t bytes) { counters_.sent_bytes += bytes; }
  void count_received(size_t bytes) { counters_.received_bytes += bytes; }
  void count_error() override { ++counters_.errors; }
  void count_failover() { ++counters_.failovers; }
  uint64_t sent_bytes() const { return counters_.sent_bytes; }
  RailReport report() const;

  // Whoever last gave it a chunk. The pointer is only compared.
  const void* last_sender() const { return last_sender_; }
  void note_sender(const void* sender) { last_sender_ = sender; }

  // When the NIC last received anything from a peer.
  Time arrival_at() const { return arrival_at_; }
  bool was_opened_after(Time time) const { return opened_at_ > time; }
  // Whether it has received on the endpoint that it has now.
  bool has_received() const { return arrival_at_ > opened_at_; }
  void note_arrival() { arrival_at_ = context_.clock.now(); }

 private:
  bool shares_endpoint() const { return !nic_.quirks->connected; }
  EndpointOwner& as_owner() { return *this; }
  void close_shared(Registrar& registrar);
  void register_regions(Registrar& registrar);

  const Nic& nic_;
  const unsigned index_;
  const unsigned first_lane_;
  const unsigned workers_;
  LaneContext& context_;
  bool wanted_;
  bool opening_ = false;
  bool in_use_ = false;
  std::optional<Time> opened_at_;         // when the last try ended
  std::optional<Time> shared_closes_at_;  // a retired one closes then, drained or not

  std::vector<std::unique_ptr<Lane>> lanes_;
  bool registered_ = false;
  std::unique_ptr<SharedEndpoint> shared_;
  std::map<uint64_t, std::unique_ptr<ConnectedEndpoint>> connected_;  // by their tokens
  std::vector<std::unique_ptr<BufferedEndpoint>> retired_;

  RailReport counters_;
  const void* last_sender_ = nullptr;
  Time arrival_at_{};
};

}  // namespace weft
