// Any bytes as a compressed piece: the decoder keeps to its buffers. And any bytes as a piece: what
// is compressed comes back the same.
#include "coding/codec.h"

#include <cstdlib>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace weft;
  static Codec codec;
  wire::Bytes input = std::as_bytes(std::span(data, size));
  const size_t length = wire::take<uint16_t>(input).value_or(0) % 8192;
  std::vector<std::byte> piece(length);
  codec.decompress(input, piece);
  if (input.empty()) return 0;

  for (size_t at = 0; at < length; ++at) piece[at] = input[at % input.size()];
  std::vector<std::byte> packed(length);
  std::vector<std::byte> restored(length);
  packed.resize(codec.compress(piece, size % 2 == 0 ? Effort::fast : Effort::dense, packed));
  if (packed.empty()) return 0;
  if (!codec.decompress(packed, restored) || restored != piece) std::abort();
  // A piece that is nearly right gets further into the decoder than one that is made up.
  packed[data[size - 1] * size % packed.size()] ^= input.back();
  codec.decompress(packed, restored);
  return 0;
}
