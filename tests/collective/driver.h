// Ranks that call the network, CollNet and tuner tables as NCCL 2.28 to 2.30 do: in their order, on
// their threads, and with their reaction to each result.
#pragma once

#include <atomic>
#include <cstring>
#include <filesystem>
#include <functional>
#include <list>
#include <vector>

#include "base/random.h"
#include "collective/reduce.h"
#include "platform/all_reduce_model.h"
#include "support/wire.h"

namespace weft::test {

using collective::Reduction;

inline constexpr Reduction sum_of_uint32{abi::DataType::uint32, abi::Operator::sum};

// The ranks of a job, and NCCL's bootstrap between them. Make it before they fork.
class Job {
 public:
  explicit Job(std::vector<size_t> host_of_each_rank);
  static Job of_hosts(size_t hosts);

  size_t ranks() const { return host_of_.size(); }
  size_t hosts() const { return *std::ranges::max_element(host_of_) + 1; }
  size_t host_of(size_t rank) const { return host_of_[rank]; }
  // The last rank of each host speaks for it.
  bool is_head(size_t rank) const;

  // Starts a process for each rank, on its host of the wire if there is one. They are joined when
  // the result ends.
  std::list<Child> start(const std::function<void(size_t rank)>& body,
                         const Wire* wire = nullptr) const;

  template <class Value>
  std::vector<Value> gather(size_t rank, const Value& value) const {
    static_assert(std::is_trivially_copyable_v<Value> && sizeof value <= sizeof(Bytes));
    Bytes bytes{};
    std::memcpy(bytes.data(), &value, sizeof value);
    std::vector<Value> all(ranks());
    const std::vector<Bytes> gathered = gather_bytes(rank, bytes);
    for (size_t i = 0; i < ranks(); ++i) {
      std::memcpy(static_cast<void*>(&all[i]), gathered[i].data(), sizeof value);
    }
    return all;
  }
  template <class Value>
  bool all_have(size_t rank, const Value& value) const {
    return std::ranges::count(gather(rank, value), value) == std::ssize(host_of_);
  }
  void meet(size_t rank) const { gather(rank, 0); }

 private:
  using Bytes = std::array<std::byte, abi::handle_size>;
  struct Shared;

  std::vector<Bytes> gather_bytes(size_t rank, const Bytes& bytes) const;

  std::vector<size_t> host_of_;
  std::shared_ptr<Shared> shared_;
};

// The plugin's library, for the tables that NetTable does not know.
class Library {
 public:
  Library();

  // Null if `dlsym` does not find it.
  template <class Table>
  const Table* table(const char* kind, int version) const {
    return static_cast<const Table*>(find(kind, version));
  }

 private:
  const void* find(const char* kind, int version) const;

  std::shared_ptr<void> handle_;
};

// NCCL's table of costs for an all-reduce.
struct Costs {
  // Roughly as NCCL's model has them for 10 Gbit/s and no latency.
  Costs(size_t hosts, size_t bytes, bool has_collnet);

  float& operator[](Method method);
  Method least() const;
  bool operator==(const Costs&) const = default;

  std::array<float, 21> values;
};

struct Making {
  uint64_t id = 0x1234'5678'9abc'def0;
  int version = 12;  // of the network and CollNet tables; the tuner's is 6 less
  // It is called with the heads' handles, before `connect`.
  std::function<void(std::vector<NetHandle>&)> before_connect;
};

// One rank of a communicator. All ranks of the job make it at once.
class Communicator {
 public:
  Communicator(const Job& job, size_t rank, const Making& making = {});
  Communicator(const Communicator&) = delete;
  ~Communicator();

  bool has_collnet() const { return has_collnet_; }
  bool has_tuner() const { return tuner_ != nullptr; }
  bool supports(Reduction reduction) const;
  Seconds connect_time() const { return connect_time_; }

  Costs tuned(Costs costs, size_t bytes, int operations = 1,
              abi::Collective collective = abi::Collective::all_reduce) const;
  Method choice(size_t bytes, Reduction reduction = sum_of_uint32) const;
  size_t chunk_size(Method method, size_t bytes, size_t usual) const;

  // For a head. They throw Error for any result but success.
  void* start(Reduction reduction, const void* input, void* output, size_t count) const;
  bool test(void* request) const;
  void wait(void* request) const;
  void all_reduce(Reduction reduction, void* data, size_t count) const;

  // As NCCL 2.28.3 does at the end of a communicator, though a split goes on with its group.
  void close_context() { require(net_.finalize(net_context_), "finalize"); }

  const abi::CollNet<12>& table() const { return *collnet_; }
  void* group() const { return group_; }

 private:
  void set_up_collnet(const Making& making);
  void agree_on_types();

  const Job& job_;
  const size_t rank_;
  NetTable net_;
  NetContext net_context_;
  Library library_;

  const abi::CollNet<12>* collnet_ = nullptr;  // null if its `init` has failed
  void* collnet_context_ = nullptr;
  bool has_collnet_ = false;
  void* group_ = nullptr;
  void* region_ = nullptr;
  uint64_t supported_ = 0;  // a bit for each type and operator
  Seconds connect_time_{};

  const abi::Tuner<6>* tuner_ = nullptr;
  int tuner_version_;
  void* tuner_context_ = nullptr;
};

// A job with CollNet enabled, whose hosts remember no class of path.
class UnderCollNet : public testing::Test {
 protected:
  ~UnderCollNet() override { std::filesystem::remove_all(state_); }

  const std::string state_ =
      std::filesystem::temp_directory_path() / format("state-{:x}", random_token());

 private:
  Environment settings_{{"NCCL_COLLNET_ENABLE", "1"}, {"XDG_STATE_HOME", state_}};
};

// Every type and operator that CollNet should support.
std::vector<Reduction> all_reductions();

// Any bits at all, so floats include NaN, infinities and subnormals.
std::vector<std::byte> random_bits(size_t size, uint64_t seed);
// The same, but floats lie between 1/2 and 2 in size, so that the order of a sum shows in its bits.
std::vector<std::byte> random_values(abi::DataType type, size_t count, uint64_t seed);
// The result of an all-reduce in which host `h` has `random_values(type, count, seed + h)`.
std::vector<std::byte> expected_result(Reduction reduction, size_t count, uint64_t seed,
                                       size_t hosts);

}  // namespace weft::test
