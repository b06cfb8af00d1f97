// One connection between two simulated hosts, with the applications at both its ends. They check
// every byte, and call the product as Device does.
#pragma once

#include "message/connections.h"
#include "message/progress.h"
#include "simulation/memory.h"
#include "simulation/world.h"

namespace weft::sim {

// What a host has for messages.
struct Application {
  size_t host;
  Listeners& listeners;
  Arena& arena;
  Region& region;
};

class Flow {
 public:
  // The messages' sizes, tags and groups are drawn from the world's dice.
  Flow(World& world, uint64_t name, const Application& from, const Application& to, size_t groups);

  // Each makes one call or so, and returns whether that got anywhere.
  bool step_sender();
  bool step_receiver();
  // An end aborts, as NCCL does, with whatever it has open.
  void abort(bool sender);

  bool over() const { return is_over(sender_) && is_over(receiver_); }
  // Whether every message has arrived.
  bool complete() const { return receiver_.finished == plan_.size(); }
  // Checks the outcome, once it is over.
  void judge() const;
  // For a run whose only fault was the end of a process, with no link lost.
  void judge_exit() const;

 private:
  struct Message {
    size_t size;
    size_t room;
    int tag;
    uint64_t name;
  };
  struct Open {
    Request* request;
    size_t first;  // its place in the end's own order
    std::vector<std::span<std::byte>> buffers;
  };
  struct End {
    Application application;
    Connection* connection = nullptr;
    std::deque<Open> open;
    size_t posted = 0;
    size_t finished = 0;
    std::optional<DrainingLinks> closing;
    bool closed = false;
    bool aborted = false;
    Status status = Status::success;
    std::string error;
  };

  Host& host_of(const End& end) const { return world_.hosts[end.application.host]; }
  bool is_over(const End& end) const { return end.closed || host_of(end).dead; }
  bool post_send();
  bool post_receive();
  bool test(End& end);
  void check(const Open& open, const int* sizes) const;
  bool fail(End& end, Status status);
  bool close(End& end);

  World& world_;
  const uint64_t name_;
  std::vector<std::vector<Message>> plan_;  // in groups
  std::vector<Message> sends_;              // in the sender's order
  End sender_;
  End receiver_;
};

}  // namespace weft::sim
