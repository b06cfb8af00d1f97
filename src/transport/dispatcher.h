// Gives each chunk a link, and keeps count of what every link has in hand.
//
// Under the Write carrier it places the chunks that we send; under Tagged, those that we receive.
#pragma once

#include "transport/link.h"

namespace weft {

class Links;

class Dispatcher {
 public:
  Dispatcher(Session& session, Links& links) : session_(session), links_(links) {}

  // The length of the chunks into which `size` bytes are best cut.
  size_t chunk_size(size_t size) const;

  // Whether a message that NCCL's thread could send had better be handed over all the same.
  bool is_worth_a_worker(size_t size) const;

  void place(Chunk& chunk);
  bool has_queue() const { return !queue_.empty(); }
  // Call it when a link may have gained room.
  void resume();
  // Takes a chunk that was placed, or waits to be, off the books.
  void release(Chunk& chunk, bool arrived);

 private:
  bool try_place(Chunk& chunk);
  Link* least_loaded(const std::vector<Link*>& candidates, size_t size) const;
  bool is_small(const Chunk& chunk) const;
  bool measures() const;

  Session& session_;
  Links& links_;
  List<Chunk, OnLink> queue_;
  size_t load_ = 0;  // of all links
};

}  // namespace weft
