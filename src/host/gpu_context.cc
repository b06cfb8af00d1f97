#include "host/gpu_context.h"

#include <unistd.h>

#include <algorithm>
#include <array>

namespace weft {
namespace {

constexpr unsigned pinned_for_all_contexts = 1;
constexpr unsigned stream_non_blocking = 1;
constexpr int range_as_dmabuf = 1;
constexpr unsigned store_after_barrier = 0;

// CUDA's CUDA_MEMCPY2D.
struct RowsEnd {
  size_t x = 0;
  size_t y = 0;
  int memory_type;
  const void* on_host = nullptr;
  void* on_gpu = nullptr;
  void* array = nullptr;
  size_t pitch;
};
struct RowsCopy {
  RowsEnd source;
  RowsEnd target;
  size_t width;
  size_t count;
};

// CUDA's CUstreamBatchMemOpParams, for a store of 64 bits. A batch has fewer than 256.
struct BatchedStore {
  int operation = 5;
  void* word = nullptr;
  uint64_t value = 0;
  unsigned flags = store_after_barrier;
  uint64_t reserved[2] = {};
};
static_assert(sizeof(RowsCopy) == 128 && sizeof(BatchedStore) == 48);
constexpr size_t most_batched_stores = 255;

// CUDA's CUmemcpyAttributes. The flag asks for the copy engines: a copy made by a kernel could wait
// for ever behind one that waits for the network.
constexpr struct {
  int source_in_stream_order = 1;
  int location_hints[4] = {};
  unsigned overlap_with_compute = 1;
} batch_attributes;

template <class Call, class... Arguments>
void call_in(const GpuContext& context, Call GpuCalls::*call, Arguments... arguments) {
  const GpuContext::Scope scope(context);
  context.driver().must(call, arguments...);
}

// A failure is of no use to a destructor, and is usual once the process has begun to exit.
void release_in(const GpuContext& context, GpuCall<void*> GpuCalls::*call, void* object) {
  const GpuContext::Scope scope(context);
  (context.driver().calls().*call)(object);
}

bool follows(const void* later, const void* earlier, size_t size) {
  return later == static_cast<const std::byte*>(earlier) + size;
}

}  // namespace

GpuContext::GpuContext(const GpuDriver& driver, int gpu)
    : GpuContext(driver, GpuAllocation{.gpu = gpu}) {}

GpuContext::GpuContext(const GpuDriver& driver, const GpuAllocation& allocation)
    : driver_(driver), gpu_(allocation.gpu), handle_(allocation.context) {
  if (handle_ != nullptr || driver.vendor() == GpuVendor::amd) return;
  driver.must(&GpuCalls::retain_primary, &handle_, gpu_);
  retained_ = true;
}

// The driver makes a new context current, with room for kernels that this one will never run.
GpuContext::GpuContext(const GpuDriver& driver, int gpu, Private /*tag*/)
    : driver_(driver), gpu_(gpu), is_private_(true) {
  const GpuCalls& calls = driver.calls();
  int capture_mode = relaxed_capture;
  calls.exchange_capture_mode(&capture_mode);
  const int result = calls.create_context(&handle_, 0, gpu);
  if (result == 0) {
    constexpr int stack = 0, printf_buffer = 1, heap = 2;
    for (const int limit : {stack, printf_buffer, heap}) calls.set_limit(limit, 0);
    void* left = nullptr;
    calls.pop_context(&left);
  }
  calls.exchange_capture_mode(&capture_mode);
  driver.check(calls.create_context, result);
}

GpuContext::~GpuContext() {
  if (is_private_) driver_.calls().destroy_context(handle_);
  if (retained_) driver_.calls().release_primary(gpu_);
}

// If the context cannot be entered, the call made in the scope reports it.
GpuContext::Scope::Scope(const GpuContext& context) noexcept : calls_(context.driver_.calls()) {
  entered_ = calls_.vendor == GpuVendor::nvidia
                 ? calls_.push_context(context.handle_) == 0
                 : calls_.current_gpu(&previous_gpu_) == 0 && calls_.set_gpu(context.gpu_) == 0;
  calls_.exchange_capture_mode(&capture_mode_);
}

GpuContext::Scope::~Scope() {
  calls_.exchange_capture_mode(&capture_mode_);
  if (!entered_) return;
  if (calls_.vendor == GpuVendor::nvidia) {
    void* left = nullptr;
    calls_.pop_context(&left);
  } else {
    calls_.set_gpu(previous_gpu_);
  }
}

GpuBuffer::GpuBuffer(const GpuContext& context, size_t size) : context_(context), size_(size) {
  call_in(context_, &GpuCalls::allocate, &data_, size_);
}

GpuBuffer::~GpuBuffer() {
  if (dmabuf_.descriptor >= 0) close(dmabuf_.descriptor);
  release_in(context_, &GpuCalls::free, data_);
}

GpuBuffer::Dmabuf GpuBuffer::dmabuf() {
  if (dmabuf_.descriptor >= 0) return dmabuf_;
  Dmabuf made;
  if (context_.driver().vendor() == GpuVendor::nvidia) {
    call_in(context_, &GpuCalls::export_range, &made.descriptor, data_, size_, range_as_dmabuf, 0);
  } else {
    call_in(context_, &GpuCalls::export_dmabuf, data_, size_, &made.descriptor, &made.offset);
  }
  return dmabuf_ = made;
}

PinnedPages::PinnedPages(const GpuContext& context, void* data, size_t size)
    : context_(context), data_(data) {
  call_in(context_, &GpuCalls::pin, data_, size, pinned_for_all_contexts);
}

PinnedPages::~PinnedPages() { release_in(context_, &GpuCalls::unpin, data_); }

GpuStream::GpuStream(const GpuContext& context) : context_(context) {
  call_in(context_, &GpuCalls::create_stream, &handle_, stream_non_blocking);
}

GpuStream::~GpuStream() {
  release_in(context_, &GpuCalls::await_stream, handle_);
  release_in(context_, &GpuCalls::destroy_stream, handle_);
}

void GpuStream::copy_to_gpu(void* target, const void* source, size_t size) {
  call_in(context_, &GpuCalls::copy_to_gpu, target, source, size, handle_);
}

void GpuStream::copy_to_host(void* target, const void* source, size_t size) {
  call_in(context_, &GpuCalls::copy_to_host, target, source, size, handle_);
}

void GpuStream::copy_to_gpu(std::span<const GpuCopy> copies) {
  copy_all(copies, &GpuCalls::copy_to_gpu);
}

void GpuStream::copy_to_host(std::span<const GpuCopy> copies) {
  copy_all(copies, &GpuCalls::copy_to_host);
}

void GpuStream::Batch::assign(std::span<const GpuCopy> copies) {
  targets.clear();
  sources.clear();
  sizes.clear();
  for (const GpuCopy& copy : copies) {
    if (copy.size == 0) continue;
    if (!sizes.empty() && follows(copy.target, targets.back(), sizes.back()) &&
        follows(copy.source, sources.back(), sizes.back())) {
      sizes.back() += copy.size;
      continue;
    }
    targets.push_back(copy.target);
    sources.push_back(copy.source);
    sizes.push_back(copy.size);
  }
}

bool GpuStream::Batch::targets_overlap() {
  by_target.clear();
  for (size_t i = 0; i < sizes.size(); ++i) {
    by_target.emplace_back(reinterpret_cast<uintptr_t>(targets[i]), sizes[i]);
  }
  std::ranges::sort(by_target);
  const auto overlap = [](auto one, auto next) { return one.first + one.second > next.first; };
  return std::ranges::adjacent_find(by_target, overlap) != by_target.end();
}

// The driver keeps no order within a batch.
void GpuStream::copy_all(std::span<const GpuCopy> copies,
                         decltype(&GpuCalls::copy_to_gpu) copy_one) {
  batch_.assign(copies);
  const size_t count = batch_.sizes.size();
  if (count == 0) return;
  const GpuDriver& driver = context_.driver();
  const GpuContext::Scope scope(context_);
  if (count > 1 && driver.calls().copy_batch.address != nullptr && !batch_.targets_overlap()) {
    constexpr size_t from_first = 0;
    driver.must(&GpuCalls::copy_batch, batch_.targets.data(), batch_.sources.data(),
                batch_.sizes.data(), count, &batch_attributes, &from_first, size_t{1}, handle_);
    return;
  }
  for (size_t i = 0; i < count; ++i) {
    driver.must(copy_one, batch_.targets[i], batch_.sources[i], batch_.sizes[i], handle_);
  }
}

void GpuStream::copy_to_gpu(const GpuRows& rows) {
  constexpr int host_memory = 1, gpu_memory = 2;
  const RowsCopy copy{
      {.memory_type = host_memory, .on_host = rows.source, .pitch = rows.source_pitch},
      {.memory_type = gpu_memory, .on_gpu = rows.target, .pitch = rows.target_pitch},
      rows.width,
      rows.count};
  call_in(context_, &GpuCalls::copy_rows, &copy, handle_);
}

void GpuStream::store(std::span<const GpuStore> stores) {
  const GpuDriver& driver = context_.driver();
  const GpuContext::Scope scope(context_);
  if (driver.vendor() == GpuVendor::amd) {
    for (const auto& [word, value] : stores) {
      driver.must(&GpuCalls::store, handle_, word, value, store_after_barrier);
    }
    return;
  }
  std::array<BatchedStore, most_batched_stores> batch;
  while (!stores.empty()) {
    const size_t count = std::min(stores.size(), batch.size());
    for (size_t i = 0; i < count; ++i)
      batch[i] = {.word = stores[i].word, .value = stores[i].value};
    driver.must(&GpuCalls::store_batch, handle_, static_cast<unsigned>(count), batch.data(), 0U);
    stores = stores.subspan(count);
  }
}

void GpuStream::synchronize() const { call_in(context_, &GpuCalls::await_stream, handle_); }

}  // namespace weft
