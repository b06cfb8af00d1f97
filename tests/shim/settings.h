// The SHIM_* variables, the counters, and how the library ends a test.
//
// What threads share here is atomic and relaxed. A lock would order the threads of the plugin, and
// so hide its races from ThreadSanitizer.
#pragma once

#include <rdma/fabric.h>

#include <atomic>
#include <chrono>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"

namespace shim {

using Clock = std::chrono::steady_clock;

template <class Value>
class Relaxed {
 public:
  Relaxed(Value value = {}) : value_(value) {}
  operator Value() const { return value_.load(std::memory_order_relaxed); }
  void set(Value value) { value_.store(value, std::memory_order_relaxed); }
  Value exchange(Value value) { return value_.exchange(value, std::memory_order_relaxed); }
  // Gives the sum.
  Value add(Value step) { return value_.fetch_add(step, std::memory_order_relaxed) + step; }

 private:
  std::atomic<Value> value_;
};

// The calls that can be made to fail come first.
enum class Count {
  // clang-format off
  getinfo, fabric, domain, cq_open, av_open, av_insert, endpoint, ep_bind, enable, getname,
  eq_open, passive_ep, listen, connect, accept,
  mr_reg, mr_bind, mr_enable, send, recv, tsend, trecv, write, read, cq_read, any,
  fabrics, domains, cqs, eqs, avs, endpoints, listeners, regions, addresses, operations,
  faults, device_bytes, device_reads, dmabufs, watched_bytes, lasting_keys, writable_bytes,
  traffic_class,
  // clang-format on
};
using Call = Count;

Relaxed<long>& counter(Count which);
Count count_named(std::string_view name);
std::string_view name_of(Count which);

// `watched_bytes` counts what an emulated NIC reads or writes in this range.
void watch(const void* data, size_t size);
void count_access(const void* data, size_t size);

// Counts its owner among the living.
template <Count which>
struct Alive {
  Alive() { counter(which).add(1); }
  Alive(const Alive&) = delete;
  ~Alive() { counter(which).add(-1); }
};

enum class GpuMemory { none, full, peermem, dmabuf, copies, blocked, unreadable };

// The machine that the profiles play. It is fixed at the first call.
struct Machine {
  std::vector<std::string> profiles;
  int nics = 1;
  std::vector<std::string> bus_ids;
  std::vector<std::string> interfaces;
  std::string broken;
  std::string no_domain;
  uint32_t version = FI_VERSION(2, 6);
  bool in_order = false;
  GpuMemory gpu_memory = GpuMemory::none;
  std::chrono::milliseconds late{0};
};

const Machine& machine();

// For the values of variables. One that is malformed or out of range ends the test.
std::string_view variable(const char* name);
double number(std::string_view name, std::string_view value, double least, double most);
std::vector<std::string> split(std::string_view text, char separator);

uint64_t seed();

[[noreturn]] void abort_with(const std::string& message);

template <class... Arguments>
void require(bool holds, fmt::format_string<Arguments...> breach, Arguments&&... arguments) {
  if (!holds) abort_with(weft::format(breach, std::forward<Arguments>(arguments)...));
}

// SplitMix64.
class Dice {
 public:
  explicit Dice(uint64_t stream) : state_(seed() * 1'000'003 + stream) {}

  uint64_t roll() {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
  }
  size_t below(size_t limit) { return roll() % limit; }
  bool chance(double probability) { return probability > 0 && roll() * 0x1p-64 <= probability; }

 private:
  uint64_t state_;
};

}  // namespace shim
