// Our dealings with one rank of a group, which may be our own. Operations end in the order in which
// they began, so a signal shows after its own data and that of every earlier put.
#pragma once

#include <deque>
#include <string>

#include "base/log.h"
#include "onesided/segments.h"

namespace weft::onesided {

// What NCCL holds as a request.
struct Operation : Hook<> {
  Status status = Status::success;
  std::string cause;
  std::atomic<bool> over = false;  // the rest may be read once it is set
  unsigned parts = 1;              // each of which calls `end`

  void end(Status result, std::string why = {}) {
    if (status == Status::success) {
      status = result;
      cause = std::move(why);
    }
    over = --parts == 0;
  }

  // A failure, if it has ended in one, which is logged the first time.
  Status report() {
    if (!over || status == Status::success) return Status::success;
    if (!cause.empty()) log::warn("{}", std::exchange(cause, ""));
    return status;
  }
};

class Member : public Hook<> {
 public:
  Member(Segments& segments, uint32_t our_rank, uint32_t rank)
      : segments_(segments), our_rank_(our_rank), rank_(rank) {}

  Sender* out = nullptr;
  Receiver* in = nullptr;

  // Sends a notice. `on_reply` must follow for each that `awaits_reply`.
  void tell(Notice notice, bool awaits_reply = false);
  void on_reply();

  void put(Operation& operation, const Notice& order);
  void get(Operation& operation, const Notice& order);
  // False means that the rank broke the protocol.
  bool on_notice(const Notice& notice);

  // Moves what can be moved. Returns whether anything did.
  bool advance();
  bool busy() const;
  bool uses(const Segment& segment) const;

  // What is wrong with the connections, if anything.
  std::optional<Error> check() const;
  // Ends every operation, and closes the connections.
  void fail(const Error& error);
  const std::optional<Error>& failure() const { return failure_; }
  void close();

 private:
  struct Fetch {
    Notice order;
    Operation* get = nullptr;  // null for the rank's put
    uint64_t asked = 0;
    unsigned pieces = 0;
    bool ok = true;
  };

  struct Piece {
    Request* request = nullptr;
    Segment* segment = nullptr;
    std::byte* data = nullptr;    // in the segment
    std::byte* staged = nullptr;  // where it is meanwhile, if not there
    size_t size = 0;
    Fetch* fetch = nullptr;
    bool flushing = false;
  };

  std::optional<Buffer> prepare(Piece& piece, Stage::Direction direction);
  void release(const Piece& piece, Stage::Direction direction);
  bool ask(Fetch& fetch);
  bool collect();
  bool conclude();
  bool serve();
  bool reap();

  Segments& segments_;
  const uint32_t our_rank_;
  const uint32_t rank_;
  std::deque<Operation*> puts_;
  std::deque<Fetch> fetches_;
  std::deque<Piece> arriving_;
  std::deque<Notice> pulls_;
  std::deque<Piece> leaving_;
  unsigned replies_due_ = 0;
  std::optional<Error> failure_;
};

}  // namespace weft::onesided
