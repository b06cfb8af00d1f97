// One host's part in a series of all-reduces. Every host starts the same ones in the same order.
//
// An operation is cut into pieces, each of which goes through the schedule's rounds in a slot of
// its own. The mesh sees only the slots, so the caller's buffers are touched only during a call.
#pragma once

#include <array>

#include "base/status.h"
#include "collective/mesh.h"
#include "collective/reduce.h"
#include "collective/schedule.h"

namespace weft::collective {

// It has no lock, thread or clock, and never waits. One thread at a time may call it.
class Reducer {
 public:
  struct Operation {
    Reducer* reducer = nullptr;  // null while it is not open
    Reduction reduction{};
    const std::byte* input = nullptr;
    std::byte* output = nullptr;  // it may be the input
    size_t count = 0;
    size_t pieces = 0;
    size_t pieces_begun = 0;
    size_t pieces_done = 0;
  };

  // NCCL has up to 64 open, and tests none of them while it is told to try another again.
  static constexpr size_t most_operations = 128;

  static size_t memory_needed(const Schedule& schedule);
  // The mesh must be able to send from `memory` and to receive into it.
  Reducer(const Schedule& schedule, Mesh& mesh, std::byte* memory);

  // These two throw the reducer's first failure, and abandon the mesh with it. They must not
  // be called after that. `start` also throws for bad arguments, which leave the reducer as it was.
  Operation& start(Reduction reduction, const void* input, void* output, size_t count);
  // An operation that is reported done has ended.
  bool test(Operation& operation);

  // Success until it has failed.
  Status status() const { return status_; }

 private:
  // A send or a receive of a piece's present round.
  struct Leg {
    size_t host;
    std::byte* message;
    Mesh::Transfer* transfer = nullptr;
    bool done = false;
  };

  struct Piece {
    Operation* operation = nullptr;
    size_t first = 0;  // element
    size_t count = 0;
    size_t round = 0;
    std::vector<Leg> sends;
    std::vector<Leg> receives;
    std::byte* slot = nullptr;
  };

  static constexpr size_t slots = 16;

  void advance();
  void begin_piece(Piece& piece, Operation& operation);
  std::byte* begin_round(Piece& piece, size_t round);
  bool post(Piece& piece);
  bool collect(Piece& piece);
  void check(const Piece& piece, size_t host, std::span<const std::byte> message) const;
  void end_round(Piece& piece);
  Form form_in(size_t round) const;
  std::byte* message_at(const Piece& piece, size_t source) const;
  size_t message_size(const Piece& piece) const;

  const Schedule& schedule_;
  Mesh& mesh_;

  // Both are rings, in which an entry's place follows from its number.
  std::array<Operation, most_operations> operations_;
  size_t operations_started_ = 0;
  size_t operations_cut_ = 0;  // all of whose pieces have begun
  std::array<Piece, slots> pieces_;
  size_t pieces_begun_ = 0;
  size_t oldest_piece_ = 0;

  std::vector<const std::byte*> inputs_;  // of the round that is being reduced
  Status status_ = Status::success;
};

}  // namespace weft::collective
