// The bounded record of one communicator's operations, as NCCL's threads write it.
//
// One thread at a time launches, one thread reports kernels, and any thread reads. None of them
// takes a lock, waits or allocates. An operation is known by its serial, which is never used twice,
// so news of an operation that the log has dropped, or of a closed communicator, does no harm.
#pragma once

#include <array>
#include <atomic>
#include <optional>

#include "report/communicator.h"

namespace weft {

class OperationLog {
 public:
  static constexpr size_t capacity = 4096;
  static constexpr size_t most_reported = 256;
  static constexpr int32_t most_peers = 1 << 16;

  // What the GPU's stamps tell of an operation.
  enum class Stamps : uint8_t { nothing, start_and_end, start_and_early_end };

  // For a new communicator. It must not run beside `report`.
  void open(const CommunicatorReport& communicator);
  void close() { closed_ = true; }
  bool is_closed() const { return closed_; }

  // For the thread that launches. `launch` returns the serial.
  uint64_t launch(const Call& call, Time now, Stamps stamps);
  void set_in_call(bool in_call) { in_call_ = in_call; }
  void note_capture() { captured_ = true; }

  // For the thread that watches the GPU. Stamps are the GPU's nanoseconds.
  void start_channel(uint64_t serial, uint8_t channel, uint64_t stamp);
  void stop_channel(uint64_t serial, uint64_t stamp);

  // For any thread. Each holds until the log is opened again.
  void distrust_times() { timed_ = false; }
  void distrust_numbers() { numbered_ = false; }

  // Adds what has happened to the description that `open` was given.
  void report(CommunicatorReport& communicator) const;

 private:
  // It has one writer, so a sum needs no locked instruction.
  template <class T>
  class Shared {
   public:
    operator T() const { return value_.load(std::memory_order_acquire); }
    Shared& operator=(T value) {
      value_.store(value, std::memory_order_release);
      return *this;
    }
    T add(T more) {
      const T sum = *this + more;
      *this = sum;
      return sum;
    }

   private:
    std::atomic<T> value_;
  };

  struct SharedCall {
    Shared<Function> function;
    Shared<DataType> type;
    Shared<int32_t> root;
    Shared<uint64_t> count;

    Call get() const { return {function, type, root, count}; }
    void set(const Call& call) {
      function = call.function;
      type = call.type;
      root = call.root;
      count = call.count;
    }
  };

  struct SharedNovelty {
    Shared<uint64_t> number;  // 0 while it is rewritten
    SharedCall call;
  };

  // Times are wall times in nanoseconds.
  struct Slot {
    Shared<uint64_t> serial;  // 0 while the slot is rewritten
    SharedCall call;
    Shared<uint64_t> number;
    Shared<uint32_t> digest;
    Shared<int16_t> running_channels;
    Shared<Stamps> stamps;
    Shared<int64_t> launched;
    Shared<int64_t> started;  // 0 until then
    Shared<uint64_t> first_stamp;
    Shared<uint64_t> last_stamp;
  };

  struct PeerCounts {
    Shared<uint32_t> sends;
    Shared<uint32_t> receives;
  };

  Slot* slot_of(uint64_t serial);
  uint64_t number_collective(const Call& call);
  uint64_t number_p2p(const Call& call);
  std::optional<RecordedOperation> read(uint64_t serial) const;
  std::vector<RecordedOperation> read_all(uint64_t last, bool timed) const;

  Shared<int32_t> ranks_;
  Shared<int32_t> rank_;
  Shared<uint64_t> serial_at_open_;
  Shared<bool> timed_;
  Shared<bool> numbered_;
  Shared<bool> closed_;

  alignas(64) Shared<uint64_t> last_serial_;
  Shared<uint64_t> collectives_;
  Shared<uint32_t> digest_;
  Shared<uint64_t> bytes_;
  Shared<int64_t> last_launch_;
  Shared<bool> in_call_;
  Shared<bool> captured_;
  Shared<uint64_t> novelty_count_;
  std::array<SharedNovelty, 8> novelties_;
  std::array<Shared<uint32_t>, 1024> seen_;  // the digests of calls, each at its own hash

  alignas(64) Shared<int64_t> last_kernel_news_;
  Shared<uint64_t> counted_until_;  // the stamp up to which `kernel_time_` goes
  Shared<uint64_t> kernel_time_;
  Shared<uint64_t> barrier_time_;
  Shared<uint64_t> early_time_;
  Shared<int64_t> queued_time_;
  std::array<Shared<uint64_t>, 256> last_start_;  // of a collective, on each channel

  std::array<Slot, capacity> slots_;
  std::array<PeerCounts, most_peers> peers_;
};

static_assert(sizeof(OperationLog) <= 1 << 20);

}  // namespace weft
