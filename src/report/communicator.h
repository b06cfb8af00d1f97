// What NCCL's profiler has shown of one rank of one communicator.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"

namespace weft {

// NCCL launches an all-to-all, a gather or a scatter as sends and receives.
enum class Function : uint8_t {
  all_reduce,
  all_gather,
  reduce_scatter,
  broadcast,
  reduce,
  send,
  receive,
  unknown,
};
inline constexpr std::string_view function_names[] = {
    "AllReduce", "AllGather", "ReduceScatter", "Broadcast", "Reduce", "Send", "Recv", "Unknown"};

// NCCL has no name for uint8, which therefore arrives as `unknown`.
enum class DataType : uint8_t {
  float32,
  bfloat16,
  float16,
  int8,
  int32,
  int64,
  float64,
  uint32,
  uint64,
  float8e4m3,
  float8e5m2,
  unknown,
};
inline constexpr std::string_view type_names[] = {
    "ncclFloat32", "ncclBfloat16", "ncclFloat16", "ncclInt8",       "ncclInt32",      "ncclInt64",
    "ncclFloat64", "ncclUint32",   "ncclUint64",  "ncclFloat8e4m3", "ncclFloat8e5m2", "Unknown"};

// An operation's arguments, as NCCL launches it: all-gathers and broadcasts count bytes.
struct Call {
  Function function = Function::unknown;
  DataType type = DataType::unknown;
  int32_t root = 0;  // or the peer
  uint64_t count = 0;

  // From NCCL's names, which may be null.
  static Call named(const char* function, const char* type, int32_t root, uint64_t count);

  bool is_p2p() const { return function == Function::send || function == Function::receive; }
  // No rank can finish it before every rank has started it.
  bool is_barrier() const { return function <= Function::reduce_scatter; }
  uint64_t bytes() const;
  // Of a sequence of calls, given that of all before this one.
  uint32_t digest(uint32_t before = 0) const;
  // What a difference between two digests has become after so many more calls, if those are equal.
  static uint32_t carry(uint32_t difference, uint64_t calls);
  // Like "AllReduce of 1024 float32" or "Send of 8 int8 to rank 3".
  std::string text() const;

  bool operator==(const Call&) const = default;
};

struct RecordedOperation {
  enum class State : uint8_t {
    queued,
    running,
    finished,
    untimed,  // the GPU has given no times for it, and will give none
  };

  Call call;
  // From 1. Collectives are counted together, and sends and receives for each peer and direction.
  uint64_t number = 0;
  uint32_t digest = 0;  // of the collectives up to this one
  State state = State::untimed;
  Time launched{};  // wall time
  Time delay{};     // from then until the host saw its kernel start
  Time duration{};  // of its finished kernel, by the GPU's clock
  // It is a barrier whose kernel may go on after NCCL has stamped its end.
  bool ends_early = false;

  Time started() const { return launched + delay; }
  bool has_started() const { return state == State::running || state == State::finished; }
  bool is_pending() const { return state == State::queued || state == State::running; }
};

// A collective whose arguments the communicator had not seen before.
struct Novelty {
  Call call;
  uint64_t number = 0;
};

// How many sends and receives have been launched with one peer.
struct Exchange {
  int32_t peer = 0;
  uint64_t sends = 0;
  uint64_t receives = 0;
};

struct CommunicatorReport {
  uint64_t id = 0;   // the same on all of its ranks
  std::string name;  // the program's, if it gave one
  int32_t ranks = 0;
  int32_t rank = 0;
  std::string gpu;  // its PCI address, if the driver tells
  int32_t hosts = 0;

  bool timed = false;     // the GPU's times come, and belong to the operations that they come for
  bool numbered = true;   // every operation was seen, so numbers compare with those of other ranks
  bool captured = false;  // it has operations in CUDA graphs, which launch when the GPU gets there
  bool in_call = false;   // the program is inside an NCCL call on it
  bool closed = false;

  uint64_t collectives = 0;
  uint64_t launched = 0;  // operations of all kinds
  uint64_t bytes = 0;     // of their larger buffers
  Time last_active{};     // wall time of its last launch, or start or end of a kernel
  Time kernel_time{};     // in which one of its kernels ran
  Time barrier_time{};    // the part of that for `Call::is_barrier`
  Time queued_time{};     // in which an operation was launched, and none ran
  Time early_time{};      // the part of `barrier_time` for operations that end early

  // Consecutive launches: the latest, or those around the first that is pending.
  std::vector<RecordedOperation> operations;
  uint64_t omitted = 0;             // the launches before those
  std::vector<Novelty> novelties;   // the latest few
  std::vector<Exchange> exchanges;  // in the order of the peers

  // The host may be thousands of operations ahead of the one that holds the GPU up.
  void keep_operations(size_t most);
  // Like `communicator 5f3a9c0e12d4b7a1 "tp"`. NCCL's log calls that number commId or commHash.
  std::string text() const;
  std::string id_text() const;
};

}  // namespace weft
