#include "coding/cipher.h"

#include <openssl/evp.h>

#include "base/text.h"

namespace weft {
namespace {

// A key serves for so many seals, which keeps it well within AES-GCM's limit on its use. The first
// key ends early, so that every test covers a change.
constexpr uint64_t seals_per_key = 1 << 19;
constexpr uint64_t first_number = seals_per_key - 16;

unsigned char* chars_at(std::byte* bytes) { return reinterpret_cast<unsigned char*>(bytes); }
const unsigned char* chars_at(const std::byte* bytes) {
  return reinterpret_cast<const unsigned char*>(bytes);
}

}  // namespace

void Cipher::Free::operator()(EVP_CIPHER_CTX* context) const {
  if (openssl_is_running()) EVP_CIPHER_CTX_free(context);
}

Cipher::Direction::Direction(const Secret& from, bool seals)
    : secret(from), context(EVP_CIPHER_CTX_new()) {
  check_openssl(context != nullptr && EVP_CipherInit_ex(context.get(), EVP_aes_128_gcm(), nullptr,
                                                        nullptr, nullptr, int{seals}) == 1,
                "set up AES-GCM");
}

bool Cipher::Direction::run(uint64_t number, wire::Bytes header, wire::Bytes in, std::byte* out) {
  check_openssl(openssl_is_running(), "encrypt or decrypt");
  constexpr int same_direction = -1;
  if (generation != number / seals_per_key) {
    const Secret key = derive_secret(secret, format("weft data key {}", number / seals_per_key));
    if (EVP_CipherInit_ex(context.get(), nullptr, nullptr, chars_at(key.data()), nullptr,
                          same_direction) != 1) {
      return false;
    }
    generation = number / seals_per_key;
  }
  std::array<unsigned char, 12> nonce{};
  std::memcpy(nonce.data(), &number, sizeof number);
  const auto update = [&](wire::Bytes bytes, std::byte* to) {
    int written = 0;
    return bytes.empty() || EVP_CipherUpdate(context.get(), chars_at(to), &written,
                                             chars_at(bytes.data()), int(bytes.size())) == 1;
  };
  return EVP_CipherInit_ex(context.get(), nullptr, nullptr, nullptr, nonce.data(),
                           same_direction) == 1 &&
         update(header, nullptr) && update(in, out);
}

Cipher::Cipher(const Secret& sending, const Secret& receiving)
    : sending_(sending, true), receiving_(receiving, false), next_number_(first_number) {}

wire::Seal Cipher::seal(wire::Bytes header, wire::Bytes plain, std::byte* out) {
  wire::Seal seal{next_number_++};
  EVP_CIPHER_CTX* context = sending_.context.get();
  int written = 0;
  check_openssl(
      sending_.run(seal.number, header, plain, out) &&
          EVP_CipherFinal_ex(context, chars_at(out), &written) == 1 &&
          EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_GCM_GET_TAG, sizeof seal.tag, seal.tag.data()) == 1,
      "encrypt");
  return seal;
}

bool Cipher::open(const wire::Seal& seal, wire::Bytes header, wire::Bytes sealed, std::byte* out) {
  auto tag = seal.tag;
  EVP_CIPHER_CTX* context = receiving_.context.get();
  int written = 0;
  return receiving_.run(seal.number, header, sealed, out) &&
         EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_GCM_SET_TAG, sizeof tag, tag.data()) == 1 &&
         EVP_CipherFinal_ex(context, chars_at(out), &written) == 1;
}

}  // namespace weft
