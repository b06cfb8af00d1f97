// One of our lanes joined to one of the peer's: the unit of failure.
//
//   idle -> offered -> probing -> up -> draining -> idle
//
// Each round has a new epoch. Both ends announce their state on the sideband, and either may start
// a round or end it. A failure, an abort and the replacement of an endpoint all end it the same
// way: the link drains until nothing can arrive over it, the peer is told so (the fence), and
// whatever is still missing goes again.
#pragma once

#include <optional>
#include <string>

#include "link/chunk.h"
#include "nic/rails.h"
#include "sideband/sideband.h"
#include "wire/agreement.h"

namespace weft {

// The links between one rail of ours and one of the peer's.
struct Path {
  unsigned index;
  RailPair pair;
  Rail& rail;
  Link* lead = nullptr;     // the link for frames
  Time heard_at{};          // the last sign that it works
  uint64_t sent_bytes = 0;  // in chunks that have arrived
};

// The device's lock guards it.
class Link final : public Hook<>, private RouteUser {
 public:
  enum class Phase { idle, offered, probing, up, draining };

  class Observer {
   public:
    virtual void on_link_up(Link& link) = 0;
    virtual void on_link_fenced(Link& link) = 0;
    // `tick` has something to do.
    virtual void request_tick() = 0;
    // Handling an event has thrown.
    virtual void on_error(const char* what) = 0;

   protected:
    ~Observer() = default;
  };

  // What all the links to one peer have in common.
  struct Common {
    Observer& observer;
    Sideband& sideband;
    const AwakeClock& clock;
    const Agreement& agreement;
    uint64_t their_token = 0;
    const Region* ring = nullptr;  // ours, for the peer's frames
    bool abandoned = false;        // we have given up on the peer
    bool ended = false;            // and its sideband has shown that it is gone
    size_t exposed = 0;            // pieces of our memory that it holds the keys to
  };

  Link(const Common& common, unsigned index, Path& path, unsigned lane);
  Link(const Link&) = delete;

  Path& path() const { return path_; }
  unsigned index() const { return index_; }
  uint32_t epoch() const { return epoch_; }
  Phase phase() const { return phase_; }
  bool leads() const { return path_.lead == this; }
  bool has_worker() const { return lane_number_ > 0; }
  bool active() const { return phase_ != Phase::idle && phase_ != Phase::draining; }
  bool up() const { return phase_ == Phase::up; }
  bool takes_chunks() const { return up() && ready_epoch_ == epoch_; }
  // Whether the peer may have been told that it can send chunks here.
  bool exposed() const { return exposed_; }

  // Starting and ending a round.
  bool may_join() const;
  bool invited() const { return theirs_.epoch > epoch_; }
  bool peer_has_closed() const;
  // A lead comes up only if it carries `trial_bytes` in a second. Throws if it has no endpoint.
  void join(int traffic_class, size_t trial_bytes = 0);
  // Answers an invitation with no.
  void decline();
  void withdraw() override { take_down(State::withdrawn); }
  void fail(std::string why);
  void tick(Time now);
  // Why the last round ended, once, if both ends agree that it was not by choice.
  std::optional<std::string> take_fault();
  bool failed_here() const { return state_ == State::failed; }
  const std::string& last_failure() const { return failure_; }
  // Whether it is probing, and small frames have crossed but no large one has come back.
  bool loses_large_frames() const { return phase_ == Phase::probing && heard_ && !answered_; }

  // What the peer says.
  void announce();
  void on_state(const wire::LinkState& state, wire::Bytes address);
  void on_frame(const wire::Frame& frame);
  void on_ready(uint32_t epoch) { ready_epoch_ = epoch; }
  // False if fewer chunks have landed than we have taken for delivered.
  bool on_fenced(const wire::Fenced& fenced);
  void on_chunk_landed();
  uint64_t chunks_landed() const { return chunks_landed_; }

  // Frames. These return false while too many are under way.
  bool send_frame(uint64_t offset, uint64_t received, wire::Bytes records);
  bool write_frame(uint64_t offset, wire::Bytes records);
  bool has_ring() const { return up() && theirs_.has_ring != 0; }
  unsigned frames_out() const { return frames_out_; }
  void ping() { send_flags(wire::Frame::ping); }
  // For TcpAcks. Counts a frame of the peer's, and returns how many have come since our last.
  unsigned count_unanswered() { return ++unanswered_; }
  void send_tcp_ack();

  // A chunk that we send stays on the link until it is confirmed or lost.
  void send(Chunk& chunk);
  void confirm(const Chunk& chunk);
  // A tagged receive stays until it is filled or lost. Returns what Lane::submit does.
  bool expect(Chunk& chunk);
  void cancel(Chunk& chunk);
  // Tells the owners of those that are left, after our own fence.
  void lose_expected();

  // Whether a chunk that we sent is still unconfirmed, or still with the provider.
  bool sending() const { return !unconfirmed_.empty() || chunks_out_ > receives_out_; }
  bool has_chunks() const { return !unconfirmed_.empty() || chunks_out_ > 0; }
  size_t unconfirmed_bytes() const;
  // Of the chunks that its lane has not finished with.
  size_t bytes_out() const { return bytes_out_; }
  Time confirmed_at() const { return confirmed_at_; }
  Time landed_at() const { return landed_at_; }
  // When it last began a phase or had a chunk confirmed.
  Time progress_at() const { return std::max(phase_began_at_, confirmed_at_); }
  // The same, or had a chunk of the peer's land.
  Time used_at() const { return std::max(progress_at(), landed_at_); }

 private:
  using State = wire::LinkState::State;

  void on_event(const Event& event) override;
  bool has_drained(Time now) const override { return quiet() || overdue(now); }

  void connect();
  void probe();
  void on_pong();
  void come_up();
  void send_flags(uint16_t flags);
  Op* take_frame();
  void submit_frame(Op& frame);
  bool submit(Chunk& chunk);
  void on_chunk_event(Chunk& chunk, const Event& event);
  bool probes_have_vanished() const;
  void take_down(State cause);
  bool nothing_can_arrive() const;
  bool quiet() const;
  bool overdue(Time now) const { return phase_ == Phase::draining && now >= drained_by_; }
  void drain(Time now);
  void settle();

  const Common& common_;
  const unsigned index_;
  Path& path_;
  const unsigned lane_number_;

  Phase phase_ = Phase::idle;
  uint32_t epoch_ = 0;
  uint32_t ready_epoch_ = 0;
  State state_ = State::withdrawn;
  wire::LinkState theirs_{.state = State::withdrawn};
  wire::LinkState their_close_{};  // the last, which may already have been followed by a new round
  Address their_address_;
  std::string failure_;
  bool judged_ = true;  // take_fault has looked at the last round
  bool exposed_ = false;
  bool sought_socket_ = false;
  bool sends_abandoned_ = false;
  bool needs_new_endpoint_ = false;
  Time phase_began_at_{};
  Time confirmed_at_{};
  Time landed_at_{};
  Time drained_by_{};

  // Probing.
  size_t trial_bytes_ = 0;  // that are still to cross
  Time trial_ends_at_{};
  uint16_t owed_flags_ = 0;  // the flags of a frame that could not yet be sent
  bool pinging_ = false;
  bool heard_ = false;
  bool answered_ = false;

  Lane* lane_ = nullptr;
  Route route_;
  List<Chunk, OnLink> unconfirmed_;
  List<Chunk, OnLink> expected_;
  unsigned frames_out_ = 0;
  unsigned unanswered_ = 0;
  unsigned chunks_out_ = 0;
  unsigned receives_out_ = 0;  // among those
  size_t bytes_out_ = 0;
  uint64_t chunks_sent_ = 0;    // as announced to the peer
  uint64_t chunks_unseen_ = 0;  // finished reads and plain writes, which give it no completion
  uint64_t chunks_confirmed_ = 0;
  uint64_t chunks_landed_ = 0;
};

}  // namespace weft
