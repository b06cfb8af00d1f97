#include "device/gpu_stage.h"

#include <atomic>
#include <mutex>

#include "base/log.h"

namespace weft {
namespace {

using onesided::GpuWork;
using onesided::LocalPart;
using onesided::Segment;

// The pinned pages hold what is read, what is written, and signals, in that order.
constexpr size_t write_room = 4 << 20;
constexpr size_t most_words = 8192;
constexpr size_t writes_at = GpuWork::most_read;
constexpr size_t words_at = writes_at + write_room;

// A mapping takes room in the GPU's window on the bus, which large segments are not worth.
constexpr size_t largest_mapped = 4 << 20;

// Several groups may signal one word, so reading and writing it back must not overlap.
std::mutex& signal_mutex(int gpu) {
  static constinit std::array<std::mutex, 64> mutexes;
  return mutexes[gpu % mutexes.size()];
}

// A kernel may have reset the word, so no copy of it can be kept.
bool must_be_read(const LocalPart& part) { return part.on_gpu && !part.never_reset; }

}  // namespace

GpuStage::GpuStage(const GpuAllocation& allocation)
    : context_(*gpu_driver(), allocation),
      pages_(words_at + most_words * sizeof(uint64_t)),
      pinned_(context_, pages_.data(), pages_.size()),
      stream_(context_),
      gdrcopy_(GdrCopy::open()) {}

std::unique_ptr<GpuMapping> GpuStage::map(void* data, size_t size) const {
  if (!gdrcopy_ || size == 0 || size > largest_mapped) return nullptr;
  try {
    return std::make_unique<GpuMapping>(*gdrcopy_, data, size);
  } catch (const Error&) {
    return nullptr;  // the stream serves instead
  }
}

void GpuStage::synchronize() {
  if (std::exchange(stream_busy_, false)) stream_.synchronize();
}

void GpuStage::perform(GpuWork& work) {
  start_reads(work.reads);
  start_writes(work);
  for (std::span<const Signal> rest = work.signals; !rest.empty();) {
    const size_t count = std::min(rest.size(), most_words);
    apply(rest.first(count));
    rest = rest.subspan(count);
  }
  synchronize();
}

void GpuStage::await_rest() const {
  try {
    stream_.synchronize();
  } catch (const Error& error) {
    log::info("The GPU's stream has failed too: {}", error.what());
  }
}

// Copies that follow one another at both ends become one. A gap keeps two segments apart.
void GpuStage::start_reads(std::span<GpuWork::Read> reads) {
  if (reads.empty()) return;
  copies_.clear();
  std::byte* at = pages_.data();
  const Segment* last = nullptr;
  for (GpuWork::Read& read : reads) {
    const onesided::Place& source = read.operation->transfer.local;
    if (std::exchange(last, source.segment) != source.segment) at += GpuWork::gap;
    copies_.push_back({at, source.segment->local.data + source.offset + read.offset, read.size});
    read.copy = at;
    at += read.size;
  }
  stream_.copy_to_host(copies_);
  stream_busy_ = true;
}

void GpuStage::start_writes(const GpuWork& work) {
  const std::byte* from = work.bytes.data();
  for (auto write = work.writes.begin(); write != work.writes.end();) {
    if (write != work.writes.begin()) synchronize();  // before the room is used again
    copies_.clear();
    const Segment* last = nullptr;
    for (size_t used = 0; write != work.writes.end(); ++write) {
      if (std::exchange(last, write->target.segment) != write->target.segment) used += GpuWork::gap;
      if (used + write->size > write_room) break;
      std::byte* at = pages_.data() + writes_at + used;
      std::memcpy(at, from, write->size);
      copies_.push_back(
          {write->target.segment->local.data + write->target.offset, at, write->size});
      from += write->size;
      used += write->size;
    }
    stream_.copy_to_gpu(copies_);
    stream_busy_ = true;
  }
}

// All words are read together, and then written in the order of their signals.
void GpuStage::apply(std::span<const Signal> signals) {
  std::unique_lock lock(signal_mutex(gpu()), std::defer_lock);
  words_.clear();
  copies_.clear();
  auto* pinned = reinterpret_cast<uint64_t*>(pages_.data() + words_at);
  for (const Signal& signal : signals) {
    const LocalPart& part = signal.word.segment->local;
    if (!must_be_read(part)) continue;
    if (!lock) lock.lock();
    std::byte* word = part.data + signal.word.offset;
    // The pinned copies run backwards, so that no two of them are merged across segments.
    uint64_t* copy = pinned + most_words - 1 - words_.size();
    if (!part.mapping && words_.emplace(word, copy).second) {
      copies_.push_back({copy, word, sizeof *copy});
    }
  }
  if (!copies_.empty()) {
    stream_.copy_to_host(copies_);
    stream_busy_ = true;
    synchronize();
  }
  for (auto signal = signals.begin(); signal != signals.end();) {
    Signal sum = *signal;
    while (++signal != signals.end() && signal->word.segment == sum.word.segment &&
           signal->word.offset == sum.word.offset) {
      sum.value += signal->value;
    }
    add(sum);
  }
  if (lock) synchronize();
}

// A store by the CPU is not ordered with the stream, so it waits for it.
void GpuStage::add(const Signal& signal) {
  LocalPart& part = signal.word.segment->local;
  const uint64_t offset = signal.word.offset;
  std::byte* word = part.data + offset;
  if (!part.on_gpu || part.mapping) synchronize();
  if (!part.on_gpu) {
    std::atomic_ref(*reinterpret_cast<uint64_t*>(word))
        .fetch_add(signal.value, std::memory_order_release);
  } else if (part.mapping) {
    part.mapping->store(offset, part.never_reset ? part.values[offset] += signal.value
                                                 : part.mapping->load(offset) + signal.value);
  } else {
    stream_.store(word, (part.never_reset ? part.values[offset] : *words_[word]) += signal.value);
    stream_busy_ = true;
  }
}

}  // namespace weft
