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

#include "coding/cipher.h"
#include "link/ledger.h"
#include "link/path.h"
#include "link/probe.h"
#include "sideband/sideband.h"
#include "wire/notes.h"
#include "wire/records.h"

namespace weft {

// The device's lock guards it.
class Link final : private RouteUser {
 public:
  enum class Phase { idle, offered, probing, up, draining };

  class Observer {
   public:
    virtual void on_link_up(Link& link) = 0;
    virtual void on_link_fenced(Link& link) = 0;
    // The kernel has the record stream up to here. It is told only under Tuning::queues_frames.
    virtual void on_stream_flushed(uint64_t position) = 0;
    // `tick` has something to do.
    virtual void request_tick() = 0;
    // Handling an event has thrown.
    virtual void on_error(const char* what) = 0;

   protected:
    ~Observer() = default;
  };

  // What a link knows of its peer. Only Links changes it.
  struct Context {
    Observer& observer;
    Sideband& sideband;
    const AwakeClock& clock;
    const Agreement& agreement;
    const Tuning& tuning;
    uint64_t their_token = 0;
    const Region* ring = nullptr;  // ours, for the peer's frames
    Cipher* cipher = nullptr;      // for our frames, if they are sealed
    bool abandoned = false;        // we have given up on the peer
    size_t exposures = 0;          // pieces of our memory that it holds the keys to
  };

  Link(const Context& context, unsigned index, Path& path, unsigned lane);
  Link(const Link&) = delete;

  Path& path() const { return path_; }
  unsigned index() const { return index_; }
  uint32_t epoch() const { return epoch_; }
  Phase phase() const { return phase_; }
  bool leads() const { return path_.lead == this; }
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
  void join(size_t trial_bytes = 0);
  // Answers an invitation with no.
  void decline();
  void withdraw() override { take_down(State::withdrawn); }
  void fail(std::string why) { fail(State::failed, std::move(why)); }
  void tick(Time now);
  // Why the last round ended, once, if both ends agree that it was not by choice.
  std::optional<std::string> take_fault();
  bool failed_here() const { return state_ == State::failed; }
  const std::string& last_failure() const { return failure_; }
  // Whether it is probing, and small frames have crossed but no large one has come back.
  bool loses_large_frames() const { return phase_ == Phase::probing && probe_.heard(); }
  // Whether what a peer sent before it ended, at `since`, is still arriving.
  bool receives_rest(Time since) const;

  // What the peer says.
  void announce();
  void on_state(const wire::LinkState& state, wire::Bytes address);
  void on_frame(const wire::Frame& frame);
  void on_ready(uint32_t epoch) { ready_epoch_ = epoch; }
  // False if fewer chunks have landed than we have taken for delivered.
  bool on_fenced(const wire::Fenced& fenced);
  void on_chunk_landed();

  // Frames. These return false while too many are under way.
  bool send_frame(uint64_t offset, uint64_t received, wire::Bytes records);
  bool write_frame(uint64_t offset, wire::Bytes records);
  bool has_ring() const { return up() && theirs_.has_ring != 0; }
  unsigned frames_out() const { return frames_out_; }
  void ping() { send_flags(wire::Frame::ping); }

  // Chunks. A tagged receive is `posted` on return if the provider has it already.
  void submit(Chunk& chunk);
  void conclude(Chunk& chunk, bool arrived);
  void cancel(Chunk& chunk);
  const Ledger& ledger() const { return ledger_; }

  // These two read the kernel's counts, where there are any, and tell the path's estimate.
  void count_sent_bytes();
  void count_received_bytes();
  bool counts_bytes() const { return bytes_acknowledged_ > 0; }
  // When it last began a phase or got any of our bytes across.
  Time progress_at() const { return std::max(phase_began_at_, delivered_at_); }
  Time delivered_at() const { return delivered_at_; }
  // When bytes of the peer's last arrived, other than in whole frames.
  Time received_at() const { return received_at_; }

 private:
  using State = wire::LinkState::State;

  void on_event(const Event& event) override;
  void on_connected() override;
  void on_broken(std::string why) override;
  bool has_drained(Time now) const override { return quiet() || overdue(now); }

  void connect();
  void start_probe();
  void send_probe();
  void on_pong();
  void come_up();
  void send_flags(uint16_t flags);
  Op* take_frame();
  void send_message(Op& frame, const wire::Frame& head, wire::Bytes records);
  void submit_frame(Op& frame, Op::Kind kind, size_t size);
  wire::Frame header(uint16_t flags, uint64_t offset = 0, uint64_t received = 0) const;
  void on_chunk_event(Chunk& chunk, const Event& event);
  void note_heard();

  void fail(State cause, std::string why);
  void take_down(State cause);
  bool nothing_can_arrive() const;
  bool quiet() const;
  bool overdue(Time now) const;
  void drain(Time now);

  const Context& context_;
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
  bool connected_ = false;
  bool exposed_ = false;
  bool stalled_ = false;  // its probe was delivered, and nothing answered it
  Time phase_began_at_{};
  Time delivered_at_{};
  Time received_at_{};
  uint64_t bytes_acknowledged_ = 0;
  uint64_t bytes_received_ = 0;

  Route route_;
  Probe probe_;
  Ledger ledger_;
  unsigned frames_out_ = 0;
  uint16_t owed_flags_ = 0;  // the flags of a frame that could not yet be sent
};

}  // namespace weft
