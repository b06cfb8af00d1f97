// Where the requests of one device live, so that the data path never allocates.
#pragma once

#include "base/pool.h"
#include "message/request.h"
#include "wire/completion_data.h"

namespace weft {

// Names buffers in the completion data of writes.
//
// Tickets are used in turn. So a completion that a provider repeats finds its ticket unused, unless
// a quarter of a million buffers have been posted in between.
class Tickets {
 public:
  // Fewer than `wire::max_tickets` are in use.
  uint32_t add(ReceiveBuffer& buffer) {
    do {
      last_ = (last_ + 1) % wire::CompletionData::parcel_ticket;
    } while (table()[last_] != nullptr);
    table()[last_] = &buffer;
    return last_;
  }
  void remove(uint32_t ticket) { table()[ticket] = nullptr; }
  ReceiveBuffer* find(uint32_t ticket) const { return table()[ticket]; }

 private:
  ReceiveBuffer** table() const { return reinterpret_cast<ReceiveBuffer**>(pages_.data()); }

  Pages pages_{wire::max_tickets * sizeof(void*)};
  uint32_t last_ = wire::max_tickets - 8;  // it wraps early, so that every test covers that
};

// Gives each tagged receive a tag of its own, so that a message which is left from another attempt
// can match nothing. It also counts those that are posted ahead of their messages.
class Tags {
 public:
  Tags(uint64_t first, size_t most_ahead) : next_(first), most_ahead_(most_ahead) {}

  uint64_t next() { return next_++ % (uint64_t{1} << 48); }  // all that cxi has

  bool may_post_ahead() const { return ahead_ + wire::max_chunks < most_ahead_; }
  void add_ahead(size_t chunks) { ahead_ += chunks; }
  void remove_ahead(size_t chunks) { ahead_ -= chunks; }

 private:
  uint64_t next_;
  const size_t most_ahead_;
  size_t ahead_ = 0;
};

// Counts the completions that granted buffers may yet put into a queue which nothing else guards.
//
// Buffers whose messages may be long in coming leave an eighth of the room to those whose messages
// exist, so idle connections cannot keep out a busy one.
class ArrivalRoom {
 public:
  explicit ArrivalRoom(size_t completions)
      : free_(completions), reserve_(reserve_of(completions)) {}

  bool take_ahead(size_t chunks) { return free_ >= reserve_ + chunks && take(chunks); }
  bool take(size_t chunks) {
    if (free_ < chunks) return false;
    free_ -= chunks;
    return true;
  }
  void give_back(size_t chunks) { free_ += chunks; }

  List<ReceiveBuffer, AwaitsRoom> waiting;  // their messages exist

 private:
  static size_t reserve_of(size_t completions) {
    return std::max(completions / 8, wire::max_chunks);
  }

  size_t free_;
  const size_t reserve_;
};

// The device's lock guards it.
struct Pools {
  void* const owner;  // for the layer above to find itself by
  Tags tags;
  ArrivalRoom arrivals;
  Tickets tickets;
  Pool<Send> sends{1 << 20};
  Pool<Receive> receives{wire::max_tickets};
  Pool<ReceiveBuffer> buffers{wire::max_tickets - 1024};
  Pool<MessageChunk> chunks{1 << 20};
  Pool<Copy> copies{1 << 16};
  Pool<Flush> flushes{1 << 16};
  size_t open_requests = 0;  // that NCCL holds; Connection counts them
};

}  // namespace weft
