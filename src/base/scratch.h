// Working memory that grows to the largest size that has been asked of it.
#pragma once

#include <memory>
#include <new>
#include <span>

namespace weft {

// It begins on a page, as the buffers that it is copied from and to do. On AMD's processors a copy
// is several times slower if the two are out of step by a few bytes, as a vector's memory would be.
class Scratch {
 public:
  // What it held before may be lost.
  std::span<std::byte> take(size_t size) {
    if (size > size_) {
      bytes_.reset(static_cast<std::byte*>(operator new(size, alignment)));
      size_ = size;
    }
    return {bytes_.get(), size};
  }

 private:
  static constexpr std::align_val_t alignment{4096};
  struct Free {
    void operator()(std::byte* bytes) const { operator delete(bytes, alignment); }
  };

  std::unique_ptr<std::byte, Free> bytes_;
  size_t size_ = 0;
};

}  // namespace weft
