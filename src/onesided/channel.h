// Our dealings with one rank of a group, which may be our own. It joins and leaves, and hands each
// record to the part that it concerns, in order.
#pragma once

#include "onesided/target.h"

namespace weft::onesided {

// The device's lock guards it.
class Channel final : public Partner, private IncomingParcel::Reader {
 public:
  Channel(GroupState& group, Peer& peer, uint32_t rank, uint32_t id);
  ~Channel();

  bool joined() const { return joined_; }
  void on_joined(uint32_t their_id);

  // False means that the peer broke the protocol.
  bool on_record(const wire::Record& record);
  void on_puts(ParcelClaim parcel);

  void fail(Status status, std::string cause) override;
  void log_failure() override;
  void leave();
  // As opposed to having left.
  bool lost() const { return failed() && !left_; }
  Error failure() const;
  // Whether the peer has all that it needs to finish what we have reported done, and our leave.
  bool has_delivered() const {
    return initiator.has_delivered() && peer_.has_stream_up_to(leave_ends_at_);
  }

  Directory directory;
  Initiator initiator;
  Target target;

 private:
  // A parcel of puts that is still arriving, and the records that have come behind it.
  struct Backlog {
    ParcelClaim puts;
    std::pmr::vector<std::byte> later;
  };

  void on_parcel_chunk(IncomingParcel& parcel) override;
  bool apply_parcel(ParcelClaim parcel);
  bool apply_all(wire::Bytes records);
  bool apply(const wire::Record& record);
  bool on_leave(const wire::Leave& leave, wire::Bytes);
  void send_leave(wire::Leave::Reason reason);

  GpuWork& gpu_work_;
  const Exposure exposure_;
  std::pmr::list<Backlog> backlog_;
  size_t backlog_size_ = 0;  // of the later records
  uint64_t leave_ends_at_ = 0;
  bool joined_ = false;
  bool left_ = false;
  std::string cause_;
  bool logged_ = false;
};

}  // namespace weft::onesided
