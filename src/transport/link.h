// One of our lanes joined to one of the peer's: the unit of failure.
//
//   idle -> offered -> probing -> up -> draining -> idle
//
// Each round has a new epoch. Both ends announce their state on the line, and either may start a
// round or end it. A failure, an abort and the replacement of an endpoint all end it the same way:
// the link drains until nothing can arrive over it, the peer is told so, and whatever is still
// missing goes again.
#pragma once

#include <optional>
#include <string>

#include "transport/request.h"
#include "transport/terms.h"

namespace weft {

class Session;

// How long a link on a shared endpoint may take to drain, before the endpoint is replaced.
inline constexpr Time drain_time = 500ms;

// A pair of rails, and how it has fared.
struct Path {
  Rail& rail;
  unsigned their_rail;
  Link* lead = nullptr;  // the link for frames
  Time heard_at{};       // any sign that it works
  Time pinged_at{};
  Time up_at{};
  unsigned flaps = 0;
  unsigned strikes = 0;  // times that it was given up on for silence, lately
  bool reported_down = false;
};

class Link {
 public:
  enum class Phase { idle, offered, probing, up, draining };

  Link(Session& session, unsigned index, Path& path, Lane& lane);
  Link(const Link&) = delete;

  Session& session() const { return session_; }
  Path& path() const { return path_; }
  Lane& lane() const { return lane_; }
  unsigned index() const { return index_; }
  uint32_t epoch() const { return epoch_; }
  Phase phase() const { return phase_; }
  bool leads() const { return path_.lead == this; }
  bool up() const { return phase_ == Phase::up; }
  bool takes_chunks() const { return up() && ready_epoch_ == epoch_; }
  // Whether the peer may have been told that it can send chunks here.
  bool exposed() const { return exposed_; }

  // Starting and ending a round. `join` throws if no endpoint can be had.
  bool may_join() const;
  bool invited() const { return theirs_.epoch > epoch_; }
  bool peer_has_closed() const;
  void join();
  void withdraw() { take_down(State::withdrawn); }
  void fail(std::string why);
  void drain(Time now);
  bool quiet() const;
  bool overdue(Time now) const { return phase_ == Phase::draining && now >= drained_by_; }
  // Why the last round ended, once, if both ends agree that it was not by choice.
  std::optional<std::string> take_fault();
  const std::string& last_failure() const { return failure_; }

  // What the peer says.
  void announce();
  void on_state(const wire::LinkState& state, wire::Bytes address);
  void on_frame(const wire::Frame& frame);
  void on_ready(uint32_t epoch) { ready_epoch_ = epoch; }
  void on_fenced(uint32_t epoch);

  // Traffic. `take_frame` gives null while too many are under way.
  FrameOp* take_frame();
  void submit(FrameOp& frame);
  // `buffer` is the whole message's, and lies in `region` unless the chunk is empty.
  void submit(Chunk& chunk, std::byte* buffer, const Region* region);
  void on_op_ended(const Op& op, Event::Type type);
  void on_chunk_landed();
  // Whether a chunk that we sent is still unconfirmed, or still with the provider.
  bool sending() const { return !unconfirmed.empty() || chunks_out_ > receives_out_; }
  size_t unconfirmed_bytes() const;
  // Of the chunks that its lane has not finished with.
  size_t bytes_out() const { return bytes_out_; }

  // The dispatcher's accounts.
  List<Chunk, OnLink> unconfirmed;
  List<Chunk, OnLink> expected;  // Tagged carrier: posted to receive
  size_t load = 0;               // bytes in the one of these that the dispatcher fills
  double pace = 1;               // nanoseconds a byte, where rails may differ
  // When it last got anywhere, or had nothing to do.
  Time progress_at{};
  Time retry_at{};

 private:
  using State = wire::LinkState::State;

  bool active() const { return phase_ != Phase::idle && phase_ != Phase::draining; }

  bool nothing_can_arrive() const;
  void connect();
  void come_up();
  void take_down(State cause);
  void settle();

  Session& session_;
  const unsigned index_;
  Path& path_;
  Lane& lane_;

  Phase phase_ = Phase::idle;
  uint32_t epoch_ = 0;
  uint32_t ready_epoch_ = 0;
  State state_ = State::withdrawn;
  wire::LinkState theirs_{.state = State::withdrawn};
  wire::LinkState their_close_{};  // the last, which may already have been followed by a new round
  Address their_address_;
  std::string failure_;

  Station* station_ = nullptr;
  Route route_;
  unsigned frames_out_ = 0;
  unsigned chunks_out_ = 0;
  unsigned receives_out_ = 0;  // among those
  size_t bytes_out_ = 0;
  uint64_t chunks_sent_ = 0;  // as announced
  uint64_t chunks_landed_ = 0;
  Time drained_by_{};
  bool exposed_ = false;
  bool pinged_ = false;  // before we could answer
  bool cancelled_ = false;
  bool judged_ = true;  // take_fault has looked at the last round
};

}  // namespace weft
