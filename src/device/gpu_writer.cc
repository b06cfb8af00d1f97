#include "device/gpu_writer.h"

#include "base/cold_copy.h"

namespace weft {
namespace {

constexpr size_t smallest_for_copy_engine = 32 << 10;
constexpr size_t largest_copy = GpuWriter::room_size / 4;
constexpr ptrdiff_t largest_pitch = 1 << 30;

// Hands out the bytes of a batch's writes, one after the other.
class WriteBytes {
 public:
  explicit WriteBytes(const onesided::GpuWork& work) : work_(work) {}

  void copy_next(std::byte* target, size_t size) {
    while (size > 0) {
      if (rest_.empty()) rest_ = work_.bytes_of(work_.writes[next_++]);
      const size_t part = std::min(size, rest_.size());
      cold_copy(target, rest_.data(), part);
      rest_ = rest_.subspan(part);
      target += part;
      size -= part;
    }
  }

 private:
  const onesided::GpuWork& work_;
  size_t next_ = 0;
  wire::Bytes rest_;
};

}  // namespace

void GpuWriter::find_runs(const onesided::GpuWork& work) {
  runs_.clear();
  for (const auto& write : work.writes) {
    const onesided::Segment* segment = write.target.segment;
    for (size_t done = 0; done < write.size;) {
      std::byte* target = segment->local.data + write.target.offset + done;
      if (runs_.empty() || runs_.back().segment != segment || runs_.back().size == largest_copy ||
          runs_.back().target + runs_.back().size != target) {
        runs_.push_back({segment, target, 0});
      }
      const size_t size = std::min(write.size - done, largest_copy - runs_.back().size);
      runs_.back().size += size;
      done += size;
    }
  }
}

// How many of the first runs are of one size, and lie a constant distance apart with gaps between.
size_t GpuWriter::count_rows(std::span<const Run> runs) {
  const Run& first = runs.front();
  size_t count = 1;
  for (; count < runs.size() && (count + 1) * first.size <= largest_copy; ++count) {
    const Run& next = runs[count];
    if (next.segment != first.segment || next.size != first.size) break;
    const ptrdiff_t pitch = next.target - runs[count - 1].target;
    if (pitch <= static_cast<ptrdiff_t>(first.size) || pitch > largest_pitch) break;
    if (pitch != runs[1].target - first.target) break;
  }
  return count;
}

// The driver may join rows that follow one another at both ends, so the second half comes from a
// second image of the run. An odd size takes another copy, one byte further on.
void GpuWriter::copy_as_halves(GpuStream& stream, const Run& run, std::byte* pinned) {
  std::memcpy(pinned + run.size, pinned, run.size);
  const size_t half = run.size / 2;
  for (size_t shift = 0; shift <= run.size % 2; ++shift) {
    stream.copy_to_gpu(GpuRows{run.target + shift, half, pinned + shift, run.size + half, half, 2});
  }
}

void GpuWriter::start(const onesided::GpuWork& work, GpuQueue& queue, std::byte* room) {
  find_runs(work);
  copies_.clear();
  const auto start_copies = [&] {
    queue.stream.copy_to_gpu(copies_);
    copies_.clear();
  };
  WriteBytes bytes(work);
  size_t used = 0;
  for (std::span<const Run> rest = runs_; !rest.empty();) {
    const Run& run = rest.front();
    const bool as_rows =
        queue.context.is_private() && run.size > 1 && run.size < smallest_for_copy_engine;
    const size_t count = as_rows ? count_rows(rest) : 1;
    // The gap keeps the stream from joining copies into different segments.
    const size_t needed =
        (as_rows ? std::max<size_t>(count, 2) : 1) * run.size + onesided::GpuWork::gap;
    if (used + needed > room_size) {
      start_copies();
      queue.stream.synchronize();
      used = 0;
    }
    std::byte* pinned = room + used;
    bytes.copy_next(pinned, count * run.size);
    if (as_rows) start_copies();  // a later put to the same bytes must win
    if (!as_rows) {
      copies_.push_back({run.target, pinned, run.size});
    } else if (count == 1) {
      copy_as_halves(queue.stream, run, pinned);
    } else {
      const size_t pitch = rest[1].target - run.target;
      queue.stream.copy_to_gpu(GpuRows{run.target, pitch, pinned, run.size, run.size, count});
    }
    used += needed;
    rest = rest.subspan(count);
  }
  start_copies();
}

}  // namespace weft
