// All that lies between one of our devices and one device of another process: the sideband, the
// links and the record stream. The layers above are its services.
#pragma once

#include <memory>

#include "base/scratch.h"
#include "link/liveness.h"
#include "link/resources.h"

namespace weft {

// Memory that nothing has used for so long is given back.
inline constexpr Time idle_memory_timeout = 1s;

// A protocol that runs on a peer's records and chunks.
class Service {
 public:
  virtual ~Service() = default;

  // False means that the peer broke the protocol.
  virtual bool on_record(const wire::Record& record) = 0;
  // Regions have been registered anew, so the peer needs the present keys of what it may reach.
  virtual void resend_keys() = 0;
  // A fence follows: every chunk that has landed must now be confirmed in the stream.
  virtual void confirm_landed() {}
  // Its timers. An idle peer's are checked some ten times a second.
  virtual void check(Time /*now*/) {}
  virtual void on_peer_failed(Status status) = 0;
  // This replaces `check` once the peer has failed and no link can touch memory any more. The
  // program may keep its connections to such a peer for as long as it likes.
  virtual void check_after_failure(Time /*now*/) {}
  // Whether it has nothing that refers to the peer.
  virtual bool unused() const = 0;
};

// The device's lock guards it, and all that it hands out.
class Peer final : public Hook<>, private Link::Observer, private RecordStream::Reader {
 public:
  // What the peers of one device are given. None of them changes it.
  struct Context {
    const Settings& settings;
    const wire::Hello& hello;
    const std::string& nccl_values;
    const AwakeClock& clock;
    Rails& rails;
    Resources& resources;
  };
  // What they tell the device.
  struct Set {
    RecordStream::Set streams;
    List<Peer> due;  // for a tick
    Scratch opened_frame;
    // A large job has many peers that disagree with us alike, so only the first is reported.
    bool disagreement_reported = false;
    bool disagreement_recalled = false;
  };

  // `guess` names the peer until it has said hello.
  Peer(const Context& context, Set& set, std::shared_ptr<Sideband> sideband, Identity guess);
  ~Peer();

  void add_service(wire::Layer layer, std::unique_ptr<Service> service);
  Service& service(wire::Layer layer) const { return *services_[static_cast<size_t>(layer)]; }

  const Identity& identity() const { return identity_; }
  uint64_t token() const { return sideband_->token(); }
  // It is blank until the peer has said hello, which is before any record arrives.
  const Agreement& agreement() const { return agreement_; }
  // Why no connection may be made to it, or "".
  const std::string& disagreement() const { return disagreement_.refusal; }
  Rails& rails() const { return context_.rails; }
  const Tuning& tuning() const { return context_.rails.tuning(); }
  Batching& batching() const { return set_.streams.batching; }
  Resources& resources() const { return context_.resources; }
  const AwakeClock& clock() const { return context_.clock; }
  Time now() const { return context_.clock.now(); }
  std::pmr::memory_resource& memory() const { return set_.streams.memory; }

  // Null unless the agreement is `sealed`.
  Cipher* cipher() const { return cipher_.get(); }

  // Records.
  RecordStream& stream() { return stream_; }

  // Chunks. The first five are as in Scheduler.
  size_t chunk_size(size_t size) const { return scheduler_.chunk_size(size); }
  size_t parcel_chunk_size(size_t size) const { return scheduler_.parcel_chunk_size(size); }
  bool gains_by_copying(Answer answer, size_t size, Time waits_since) const {
    return scheduler_.gains_by_copying(answer, size, waits_since);
  }
  void place(Chunk& chunk) { scheduler_.place(chunk); }
  void resume_placing() { scheduler_.resume(); }
  // Says that a chunk has arrived, or is no longer wanted. Its owner hears of that once more.
  static void conclude(Chunk& chunk, bool arrived) {
    if (chunk.under_way()) return chunk.link->conclude(chunk, arrived);
    if (chunk.with_lane()) return;
    List<Chunk, OnLink>::remove(chunk);
    chunk.owner.on_over(chunk, false);
  }
  size_t window() const { return links_.window(); }
  bool uses_workers() const { return bulk_.on_workers(); }
  void want_workers() { bulk_.want_workers(now()); }
  // Null for an index that does not exist.
  Link* link(size_t index) const { return links_.at(index); }
  const std::vector<Link*>& leads() const { return links_.leads(); }

  // Memory that the peer may write to. It is safe again once the links that `withdraw_exposed`
  // takes down have drained.
  Exposure expose() { return links_.expose(); }
  void withdraw_exposed() { links_.withdraw_exposed(); }
  DrainingLinks draining_links() { return DrainingLinks(links_); }

  // The peer is watched while it is awaited.
  void await(Wait wait) { liveness_.await(wait); }
  void stop_awaiting(Wait wait, unsigned count = 1) { liveness_.stop_awaiting(wait, count); }
  void await_sending(uint64_t position) { liveness_.await_sending(position); }
  bool awaits_sending() const { return !failed() && liveness_.awaits_sending(); }

  // For the device. The first two are as in PathChoice.
  const std::string& trouble() const { return paths_.trouble(); }
  void retry_now() { paths_.retry_now(); }
  void leave() { links_.leave(); }
  bool has_left() const { return failed() || links_.peer_has_left_all(); }

  void on_frame(const wire::Frame& frame, wire::Bytes records);
  void request_tick() override { set_.due.push_back(*this); }
  // Reads notes, and moves recovery along. Returns whether it should be called again soon.
  bool tick(Time now);
  // The timers. Returns whether the peer is awaited.
  bool check(Time now, Time elapsed);
  // Whether it had nothing to do at its last check, and nothing has happened since.
  bool is_idle() const { return was_idle_ && !has_work(); }
  // Whether its end has been reported, and will be acted on at a coming tick.
  bool is_ending() const { return ended_at_ && !failed(); }

  // The peer needs the stream as far as it is written now, to finish what we have reported done.
  uint64_t mark_must_deliver() { return must_deliver_ = stream_.outbox().end(); }
  uint64_t must_deliver() const { return must_deliver_; }
  bool has_stream_up_to(uint64_t position) const {
    return stream_.outbox().acknowledged() >= position;
  }
  // Whether to give up a wait for the peer to get what was sent, which began at `since`. The wait
  // goes on while bytes move, and for `patience` more if the peer is silent.
  bool has_delivery_stalled(Time since, Time patience);
  // Hands the unacknowledged stream to the sideband too, in case the links do not get it across.
  void spill();
  void say_goodbye() { sideband_->send(wire::Goodbye{}); }

  // The first failure ends every service, and the peer with them.
  void fail(Status status, const std::string& cause);
  void reject(const char* what) override;
  void fail_for_forgery();
  void fail_for_overrun() { fail(Status::remote_error, "it sent more than its credit allows"); }
  bool failed() const { return status_ != Status::success; }
  const std::string& failure() const { return failure_; }
  // Whether its process has ended or closed its device, as opposed to being given up on.
  bool has_ended() const { return ended_at_.has_value(); }
  // As opposed to having said goodbye, or ended while nothing referred to it.
  bool was_lost() const { return !counters_.lost.empty(); }
  // Logs the failure, once.
  void log_failure();
  bool finished() const { return has_drained() && unused(); }

  void count_sent(size_t bytes) {
    counters_.sent_bytes += bytes;
    ++counters_.sent_messages;
  }
  void count_received(size_t bytes) {
    counters_.received_bytes += bytes;
    ++counters_.received_messages;
  }
  // The rail that the stream's bytes count for.
  Rail& stream_rail() { return stream_.link() ? stream_.link()->path().rail : context_.rails[0]; }
  // One message is timed for each check. This gives its start, and zero for all others.
  Time start_timing() {
    return std::exchange(times_next_, false) ? context_.clock.read_source() : Time{};
  }
  void stop_timing(Time start) {
    counters_.message_times.add(context_.clock.read_source() - start);
  }
  PeerReport report() const;
  Totals totals() const { return Totals::of(counters_); }

 private:
  struct Ring {
    explicit Ring(Registrar& registrar)
        : region(registrar, {.memory = {pages.data(), pages.size()}, .writable = true}) {}

    Pages pages{wire::ring_size};
    Region region;
  };

  void on_link_up(Link& link) override;
  void on_link_fenced(Link& link) override;
  void on_stream_flushed(uint64_t position) override { stream_.on_flushed(position); }
  void on_error(const char* what) override { fail(Status::system_error, what); }
  void on_records(wire::Bytes records) override;

  void read_sideband(Time now);
  bool on_note(const wire::Record& note, Time now);
  void on_hello(const wire::Hello& hello, wire::Bytes nccl_values);
  bool on_data_key(const wire::DataKey& key, wire::Bytes);
  void lay_out_links();
  bool open_frame(const wire::Frame& frame, wire::Bytes& records);
  void recall_disagreement(Time elapsed, bool stalled);
  void open_ring();
  bool on_link_record(const wire::Record& record);
  bool has_drained() const { return failed() && !links_.any_in(Link::Phase::draining); }
  bool unused() const;
  bool has_work() const;
  uint64_t messages() const { return counters_.sent_messages + counters_.received_messages; }
  template <class Call>
  void for_each_service(Call call);

  const Context& context_;
  Set& set_;
  const std::shared_ptr<Sideband> sideband_;
  Identity identity_;
  uint64_t their_token_ = 0;  // 0 until it has said hello
  Agreement agreement_;
  Disagreement disagreement_;
  Time without_messages_{};  // how long it has been awaited since its last message
  std::unique_ptr<Ring> ring_;
  std::unique_ptr<Cipher> cipher_;

  Links links_;
  PathChoice paths_;
  BulkLinks bulk_;
  RecordStream stream_;
  Scheduler scheduler_;
  Liveness liveness_;
  uint64_t must_deliver_ = 0;
  Time gave_up_delivery_at_{};
  Time trimmed_at_{};

  PeerReport counters_;
  uint64_t messages_seen_ = 0;  // at the last check
  bool times_next_ = false;
  bool was_idle_ = false;

  std::optional<Time> ended_at_;
  std::string end_;
  bool said_goodbye_ = false;
  Status status_ = Status::success;
  std::string failure_;
  bool failure_logged_ = false;

  std::array<std::unique_ptr<Service>, 4> services_;  // by layer
};

}  // namespace weft
