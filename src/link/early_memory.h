// Memory for copies of the records that arrive before they can be used.
#pragma once

#include <memory_resource>
#include <utility>

namespace weft {

// It keeps what it has once been given, so that steady traffic allocates nothing. The device's lock
// guards it.
class EarlyMemory final : public std::pmr::memory_resource {
 public:
  // Gives everything back, if nothing has been in use since the last call.
  void trim() {
    if (!std::exchange(was_used_, blocks_ > 0)) pool_.release();
  }

 private:
  void* do_allocate(size_t size, size_t alignment) override {
    void* block = pool_.allocate(size, alignment);
    ++blocks_;
    was_used_ = true;
    return block;
  }
  void do_deallocate(void* block, size_t size, size_t alignment) override {
    pool_.deallocate(block, size, alignment);
    --blocks_;
  }
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  std::pmr::unsynchronized_pool_resource pool_{{.largest_required_pool_block = 128 << 10}};
  size_t blocks_ = 0;
  bool was_used_ = false;
};

}  // namespace weft
