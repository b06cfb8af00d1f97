// Compresses tensors without loss, a piece at a time. Each byte position of the elements is coded
// apart, because exponents repeat and mantissas do not.
//
// A compressed piece has a byte for the elements' width, a header for each plane, padding, the
// planes that were left as they are, the coded planes, and the last bytes, which fill no block.
#pragma once

#include <memory>

#include "base/scratch.h"
#include "coding/plan.h"
#include "wire/format.h"

struct ZSTD_CCtx_s;
struct ZSTD_DCtx_s;

namespace weft {

// It takes its memory at its first use.
class Codec {
 public:
  explicit Codec(Simd simd = best_simd()) : simd_(simd) {}

  // Returns how much of `out` it has filled, or 0 if the piece does not shrink to fit there.
  // `next` is the piece that will follow, if any.
  size_t compress(wire::Bytes piece, Effort effort, std::span<std::byte> out,
                  wire::Bytes next = {});
  // False unless `compressed` stands for just as many bytes as `piece` has, which is then
  // unchanged.
  bool decompress(wire::Bytes compressed, std::span<std::byte> piece);

 private:
  struct Header;
  struct Free {
    void operator()(ZSTD_CCtx_s* context) const;
    void operator()(ZSTD_DCtx_s* context) const;
  };

  bool code(wire::Bytes plane, Header& header, std::span<std::byte> out, wire::Bytes upcoming);
  bool decode(wire::Bytes coded, const Header& header, std::span<std::byte> plane,
              wire::Bytes upcoming);

  const Simd simd_;
  Scratch planes_;
  std::unique_ptr<ZSTD_CCtx_s, Free> encoder_;
  std::unique_ptr<ZSTD_DCtx_s, Free> decoder_;
};

}  // namespace weft
