#include "host/gpu_context.h"

#include <unistd.h>

namespace weft {
namespace {

constexpr unsigned pinned_for_all_contexts = 1;
constexpr unsigned stream_non_blocking = 1;
constexpr int range_as_dmabuf = 1;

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

}  // namespace

GpuContext::GpuContext(const GpuDriver& driver, int gpu)
    : GpuContext(driver, GpuAllocation{.gpu = gpu}) {}

GpuContext::GpuContext(const GpuDriver& driver, const GpuAllocation& allocation)
    : driver_(driver), gpu_(allocation.gpu), handle_(allocation.context) {
  if (handle_ != nullptr || driver.vendor() == GpuVendor::amd) return;
  driver.must(&GpuCalls::retain_primary, &handle_, gpu_);
  retained_ = true;
}

GpuContext::~GpuContext() {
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

void GpuStream::synchronize() const { call_in(context_, &GpuCalls::await_stream, handle_); }

}  // namespace weft
