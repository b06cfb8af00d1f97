#include "coding/codec.h"

#include <zstd.h>

#include <algorithm>
#include <utility>

#include "base/rounding.h"

namespace weft {

struct Codec::Header {
  enum class Method : uint16_t { stored, constant, packed, entropy };

  Method method;
  Window window;  // a constant plane has its byte as the base
  uint32_t size;
};

namespace {

// The planes begin on a cache line. Stores that straddle two lines are slow on Intel's processors.
size_t planes_offset(size_t header_bytes) { return round_up(1 + header_bytes, 64); }

size_t plane_length(size_t piece, size_t width) {
  return piece / width / plane_block * plane_block;
}

// Repeats are few in a tensor, so zstd is told to look for hardly any. Its Huffman coder is left.
ZSTD_CCtx* make_encoder() {
  ZSTD_CCtx* encoder = ZSTD_createCCtx();
  if (encoder == nullptr) throw std::bad_alloc();
  ZSTD_CCtx_setParameter(encoder, ZSTD_c_compressionLevel, 1);
  ZSTD_CCtx_setParameter(encoder, ZSTD_c_minMatch, 7);
  ZSTD_CCtx_setParameter(encoder, ZSTD_c_hashLog, 6);
  return encoder;
}

}  // namespace

void Codec::Free::operator()(ZSTD_CCtx* context) const { ZSTD_freeCCtx(context); }
void Codec::Free::operator()(ZSTD_DCtx* context) const { ZSTD_freeDCtx(context); }

size_t Codec::compress(wire::Bytes piece, Effort effort, std::span<std::byte> out,
                       wire::Bytes next) {
  using Method = Header::Method;
  const Plan plan = make_plan(piece);
  const size_t length = plane_length(piece.size(), plan.width);
  if (plan.share(effort) == 1 || length == 0) return 0;
  const std::span scratch = planes_.take(piece.size());

  // A plane that is stored goes straight to its place.
  std::array<Header, widest_element> all_headers{};
  const std::span headers = std::span(all_headers).first(plan.width);
  std::array<std::byte*, widest_element> planes{};
  size_t filled = planes_offset(headers.size_bytes());
  for (size_t i = 0; i < plan.width; ++i) {
    const bool stored = plan.planes[i].bits.at(static_cast<size_t>(effort)) == 8;
    if (filled + (stored ? length : 0) > out.size()) return 0;
    const Method method = effort == Effort::fast ? Method::packed : Method::entropy;
    headers[i] = {stored ? Method::stored : method, plan.planes[i].window};
    planes[i] = stored ? &out[std::exchange(filled, filled + length)] : &scratch[i * length];
  }
  split_planes(simd_, piece.data(), plan.width, length, planes);
  for (size_t i = 0; i < plan.width; ++i) {
    if (!code({planes[i], length}, headers[i], out.subspan(filled), next)) return 0;
    filled += headers[i].size;
  }
  const wire::Bytes rest = piece.subspan(plan.width * length);
  if (filled + rest.size() > out.size()) return 0;
  std::ranges::copy(rest, out.subspan(filled).begin());
  std::ranges::fill(out.first(planes_offset(headers.size_bytes())), std::byte{});
  out[0] = static_cast<std::byte>(plan.width);
  std::memcpy(&out[1], headers.data(), headers.size_bytes());
  return filled + rest.size();
}

// False if `out` has too little room.
bool Codec::code(wire::Bytes plane, Header& header, std::span<std::byte> out,
                 wire::Bytes upcoming) {
  if (header.method == Header::Method::stored) return true;
  if (std::memcmp(plane.data(), &plane[1], plane.size() - 1) == 0) {
    header = {Header::Method::constant, {0, std::to_integer<uint8_t>(plane[0])}};
    return true;
  }
  if (header.method == Header::Method::packed) {
    header.size = pack_plane(simd_, plane, header.window, out, upcoming);
    return header.size > 0;
  }
  if (!encoder_) encoder_.reset(make_encoder());
  const size_t size =
      ZSTD_compress2(encoder_.get(), out.data(), out.size(), plane.data(), plane.size());
  header.size = size;
  return ZSTD_isError(size) == 0;
}

bool Codec::decompress(wire::Bytes compressed, std::span<std::byte> piece) {
  const size_t width = compressed.empty() ? 0 : std::to_integer<size_t>(compressed[0]);
  if (!std::has_single_bit(width) || width > widest_element) return false;
  const size_t length = plane_length(piece.size(), width);
  size_t taken = planes_offset(width * sizeof(Header));
  if (length == 0 || compressed.size() < taken) return false;
  const std::span scratch = planes_.take(piece.size());

  std::array<Header, widest_element> headers{};
  std::memcpy(headers.data(), &compressed[1], width * sizeof(Header));
  std::array<const std::byte*, widest_element> planes{};
  for (size_t i = 0; i < width; ++i) {
    if (headers[i].method != Header::Method::stored) continue;
    if (compressed.size() - taken < length) return false;
    planes[i] = &compressed[std::exchange(taken, taken + length)];
  }
  for (size_t i = 0; i < width; ++i) {
    const Header& header = headers[i];
    if (header.method == Header::Method::stored) continue;
    const std::span plane(&scratch[i * length], length);
    if (compressed.size() - taken < header.size ||
        !decode(compressed.subspan(taken, header.size), header, plane, piece)) {
      return false;
    }
    planes[i] = plane.data();
    taken += header.size;
  }
  const std::span rest = piece.subspan(width * length);
  if (compressed.size() - taken != rest.size()) return false;
  merge_planes(simd_, piece.data(), width, length, planes);
  std::ranges::copy(compressed.subspan(taken), rest.begin());
  return true;
}

bool Codec::decode(wire::Bytes coded, const Header& header, std::span<std::byte> plane,
                   wire::Bytes upcoming) {
  switch (header.method) {
    case Header::Method::constant:
      std::memset(plane.data(), header.window.base, plane.size());
      return coded.empty();
    case Header::Method::packed:
      return header.window.bits > 0 && header.window.bits <= Window::most_bits &&
             unpack_plane(simd_, coded, header.window, plane, upcoming);
    case Header::Method::entropy:
      if (!decoder_) decoder_.reset(ZSTD_createDCtx());
      if (!decoder_) throw std::bad_alloc();
      return ZSTD_decompressDCtx(decoder_.get(), plane.data(), plane.size(), coded.data(),
                                 coded.size()) == plane.size();
    default: return false;
  }
}

}  // namespace weft
