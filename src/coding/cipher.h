// Encrypts and authenticates what one process sends to another, with AES-128-GCM.
#pragma once

#include <memory>
#include <optional>

#include "host/tls.h"
#include "wire/format.h"

struct evp_cipher_ctx_st;

namespace weft {

// Each end has a secret of its own for sending, and numbers all that it seals. That number is the
// nonce, so no nonce comes twice, whichever link carries the bytes and however often they are sent.
class Cipher {
 public:
  Cipher(const Secret& sending, const Secret& receiving);

  // `header` is authenticated and not encrypted. `out` may be where `plain` begins.
  wire::Seal seal(wire::Bytes header, wire::Bytes plain, std::byte* out);
  // The reverse. False means that something was changed, and that `out` holds nothing of use.
  bool open(const wire::Seal& seal, wire::Bytes header, wire::Bytes sealed, std::byte* out);

 private:
  struct Free {
    void operator()(evp_cipher_ctx_st* context) const;
  };

  struct Direction {
    Direction(const Secret& from, bool seals);
    bool run(uint64_t number, wire::Bytes header, wire::Bytes in, std::byte* out);

    const Secret secret;
    const std::unique_ptr<evp_cipher_ctx_st, Free> context;
    std::optional<uint64_t> generation;  // of the key that the context has
  };

  Direction sending_;
  Direction receiving_;
  uint64_t next_number_;
};

}  // namespace weft
