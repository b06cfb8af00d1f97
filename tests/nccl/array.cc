#include "nccl/array.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <random>

#include "base/text.h"
#include "support/wait.h"

namespace weft::test {
namespace {

constexpr size_t guard_bytes = 256;
constexpr uint8_t blank = 0xa5;

struct BrainFloat {
  explicit BrainFloat(double value)
      : bits(std::bit_cast<uint32_t>(static_cast<float>(value)) >> 16) {}
  uint16_t bits;
};

// It holds the whole numbers up to 2048.
struct HalfFloat {
  explicit HalfFloat(double value)
      : bits(std::bit_cast<uint32_t>(static_cast<float>(value) * 0x1p-112F) >> 13) {}
  uint16_t bits;
};

// Calls `body` with a value of the type's counterpart on the host.
template <class Body>
auto with_type(ncclDataType_t type, Body body) {
  switch (type) {
    case ncclInt8: return body(int8_t{});
    case ncclUint8: return body(uint8_t{});
    case ncclInt32: return body(int32_t{});
    case ncclUint32: return body(uint32_t{});
    case ncclInt64: return body(int64_t{});
    case ncclFloat16: return body(HalfFloat(0));
    case ncclUint64: return body(uint64_t{});
    case ncclBfloat16: return body(BrainFloat(0));
    case ncclFloat32: return body(float{});
    case ncclFloat64: return body(double{});
    default: throw Failure("no test uses this type");
  }
}

size_t size_of(ncclDataType_t type) {
  return with_type(type, [](auto element) { return sizeof element; });
}

std::vector<uint8_t> encode(const Values& values, ncclDataType_t type) {
  std::vector<uint8_t> bytes(values.size() * size_of(type) + guard_bytes, blank);
  with_type(type, [&](auto element) {
    for (size_t i = 0; i < values.size(); ++i) {
      if (std::isnan(values[i])) continue;
      element = static_cast<decltype(element)>(values[i]);
      std::memcpy(&bytes[i * sizeof element], &element, sizeof element);
    }
  });
  return bytes;
}

}  // namespace

void check(cudaError_t result) {
  if (result != cudaSuccess) throw Failure(format("CUDA: {}", cudaGetErrorString(result)));
}

void check(ncclResult_t result) {
  if (result == ncclSuccess) return;
  throw Failure(format("NCCL: {}: {}", ncclGetErrorString(result), ncclGetLastError(nullptr)));
}

Values random_values(size_t count, int seed, unsigned largest) {
  std::minstd_rand random(seed + 1);
  Values values(count);
  for (double& value : values) value = static_cast<double>(1 + random() % largest);
  return values;
}

Values part(const Values& values, size_t first, size_t count) {
  return {values.data() + first, values.data() + first + count};
}

void append(Values& values, const Values& more) {
  values.insert(values.end(), more.begin(), more.end());
}

Array::Array(const Values& values, ncclDataType_t type, Allocator allocator) : type_(type) {
  const size_t size = values.size() * size_of(type) + guard_bytes;
  void* data = nullptr;
  if (allocator == Allocator::cuda) {
    check(cudaMalloc(&data, size));
    data_.reset(data, cudaFree);
  } else {
    check(ncclMemAlloc(&data, size));
    data_.reset(data, ncclMemFree);
  }
  assign(values);
}

void* Array::at(size_t element) const {
  return static_cast<uint8_t*>(data_.get()) + element * size_of(type_);
}

void Array::assign(const Values& values) {
  const std::vector<uint8_t> bytes = encode(values, type_);
  check(cudaMemcpy(at(), bytes.data(), bytes.size(), cudaMemcpyHostToDevice));
  check(cudaStreamSynchronize(nullptr));
}

void Array::expect(const Values& values) const {
  const std::vector<uint8_t> expected = encode(values, type_);
  std::vector<uint8_t> found(expected.size());
  check(cudaMemcpy(found.data(), at(), found.size(), cudaMemcpyDeviceToHost));
  if (found == expected) return;
  const size_t wrong = std::ranges::mismatch(found, expected).in1 - found.begin();
  throw Failure(format("element {} of {} has the byte {:#x} for {:#x}", wrong / size_of(type_),
                       values.size(), found[wrong], expected[wrong]));
}

}  // namespace weft::test
