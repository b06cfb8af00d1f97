#include "device/gpu_stage.h"

#include <atomic>
#include <mutex>

#include "base/status.h"

namespace weft {
namespace {

using onesided::GpuWork;
using onesided::LocalPart;
using onesided::Segment;

// The pinned pages hold what is read, what is written, signals and a spare word, in that order.
constexpr size_t most_words = 8192;
constexpr size_t writes_at = GpuWork::most_read;
constexpr size_t words_at = writes_at + GpuWriter::room_size;
constexpr size_t spare_word_at = words_at + most_words * sizeof(uint64_t);
constexpr size_t pinned_size = spare_word_at + sizeof(uint64_t);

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

GpuStage::GpuStage(const GpuAllocation& allocation, PrivateGpuQueues& private_queues)
    : context_(*gpu_driver(), allocation),
      private_queues_(private_queues),
      shared_queue_(context_, pinned_size),
      gdrcopy_(GdrCopy::open()) {}

GpuStage::~GpuStage() {
  if (queue_ != &shared_queue_) private_queues_.give_back(*queue_);
}

std::unique_ptr<GpuMapping> GpuStage::map(void* data, size_t size) const {
  if (!gdrcopy_ || size == 0 || size > largest_mapped) return nullptr;
  try {
    return std::make_unique<GpuMapping>(*gdrcopy_, data, size);
  } catch (const Error&) {
    return nullptr;  // the stream serves instead
  }
}

// A private context takes GPU memory, so a job that only registers windows is spared it.
void GpuStage::choose_queue(const GpuWork& work) {
  const auto needs_stream = [](const Signal& signal) {
    return signal.word.segment->local.on_gpu && !signal.word.segment->local.mapping;
  };
  if (work.reads.empty() && work.writes.empty() &&
      std::ranges::none_of(work.signals, needs_stream)) {
    return;
  }
  queue_chosen_ = true;
  if (GpuQueue* own = private_queues_.take(gpu(), pinned_size)) queue_ = own;
}

// A store takes the engine of the work before it. In a private context that must be a copy engine,
// as GpuWriter explains, so on an idle stream a small read goes first.
void GpuStage::start_stores() {
  if (stores_.empty()) return;
  if (!std::exchange(stream_busy_, true) && queue_->context.is_private()) {
    queue_->stream.copy_to_host(queue_->pages.data() + spare_word_at, stores_.front().word,
                                sizeof(uint64_t));
  }
  queue_->stream.store(stores_);
  stores_.clear();
}

void GpuStage::synchronize() {
  start_stores();
  if (std::exchange(stream_busy_, false)) queue_->stream.synchronize();
}

void GpuStage::perform(GpuWork& work) {
  if (!queue_chosen_) choose_queue(work);
  start_reads(work.reads);
  if (!work.writes.empty()) {
    writer_.start(work, *queue_, queue_->pages.data() + writes_at);
    stream_busy_ = true;
  }
  for (std::span<const Signal> rest = work.signals; !rest.empty();) {
    const size_t count = std::min(rest.size(), most_words);
    apply(rest.first(count));
    rest = rest.subspan(count);
  }
  synchronize();
}

void GpuStage::await_rest() const noexcept {
  try {
    queue_->stream.synchronize();
  } catch (...) {
    return;  // the first failure is the one to report
  }
}

// Copies that follow one another at both ends become one. A gap keeps two segments apart.
void GpuStage::start_reads(std::span<GpuWork::Read> reads) {
  if (reads.empty()) return;
  copies_.clear();
  std::byte* at = queue_->pages.data();
  const Segment* last = nullptr;
  for (GpuWork::Read& read : reads) {
    const onesided::Place& source = read.operation->transfer.local;
    if (std::exchange(last, source.segment) != source.segment) at += GpuWork::gap;
    copies_.push_back({at, source.segment->local.data + source.offset + read.offset, read.size});
    read.copy = at;
    at += read.size;
  }
  queue_->stream.copy_to_host(copies_);
  stream_busy_ = true;
}

// All words are read together, and then written in the order of their signals.
void GpuStage::apply(std::span<const Signal> signals) {
  std::unique_lock lock(signal_mutex(gpu()), std::defer_lock);
  words_.clear();
  copies_.clear();
  auto* pinned = reinterpret_cast<uint64_t*>(queue_->pages.data() + words_at);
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
    queue_->stream.copy_to_host(copies_);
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
  lock ? synchronize() : start_stores();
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
    stores_.push_back(
        {word, (part.never_reset ? part.values[offset] : *words_[word]) += signal.value});
  }
}

}  // namespace weft
