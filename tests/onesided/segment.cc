#include "onesided/segment.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <random>

namespace weft::test {

Data random_data(size_t size, uint64_t seed) {
  std::mt19937_64 random(seed);
  Data data(size + sizeof(uint64_t));
  for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
    const uint64_t word = random();
    std::memcpy(&data[at], &word, sizeof word);
  }
  data.resize(size);
  return data;
}

Segment::Segment(const RmaGroup& group, size_t size, const GpuContext* gpu, uint64_t flags)
    : group_(group), expected_(size + 2 * guard) {
  if (gpu != nullptr) {
    memory_ = static_cast<uint8_t*>(device_.emplace(*gpu, expected_.size()).data());
    stream_.emplace(*gpu);
  } else {
    host_.resize(expected_.size());
    memory_ = host_.data();
  }
  store(0, expected_);
  handles_ =
      group.register_segment(memory_ + guard, size, gpu ? abi::ptr_cuda : abi::ptr_host, flags);
}

void Segment::deregister() {
  if (handles_.owner != nullptr) group_.deregister(handles_);
  handles_.owner = nullptr;
}

void Segment::store(size_t position, const Data& data) {
  if (stream_) {
    stream_->copy_to_gpu(memory_ + position, data.data(), data.size());
    stream_->synchronize();
  } else {
    std::ranges::copy(data, memory_ + position);
  }
}

Data Segment::load(size_t position, size_t size) {
  if (!stream_) return {memory_ + position, memory_ + position + size};
  Data data(size);
  stream_->copy_to_host(data.data(), memory_ + position, size);
  stream_->synchronize();
  return data;
}

void Segment::write(size_t offset, const Data& data) {
  store(guard + offset, data);
  expect(offset, data);
}

uint64_t Segment::word(size_t offset) {
  if (!stream_) {
    auto* word = reinterpret_cast<uint64_t*>(memory_ + guard + offset);
    return std::atomic_ref(*word).load(std::memory_order_acquire);
  }
  uint64_t word = 0;
  std::memcpy(&word, load(guard + offset, sizeof word).data(), sizeof word);
  return word;
}

void Segment::expect(size_t offset, const Data& data) {
  std::ranges::copy(data, &expected_[guard + offset]);
}

void Segment::verify() {
  const Data found = load(0, expected_.size());
  if (found == expected_) return;
  const ptrdiff_t wrong = std::ranges::mismatch(found, expected_).in1 - found.begin();
  throw Failure(format("byte {} of a segment of {} is {:#x}, not {:#x}",
                       wrong - static_cast<ptrdiff_t>(guard), size(), found[wrong],
                       expected_[wrong]));
}

}  // namespace weft::test
