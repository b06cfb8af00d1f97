// What `listen` writes and `connect` reads. NCCL carries it from the one to the other.
#pragma once

#include <string_view>

#include "weft/abi/common.h"
#include "wire/notes.h"

namespace weft {

struct Handle {
  uint32_t magic = wire::magic;  // these two keep their place in every version
  uint32_t version = wire::version;
  uint64_t device = 0;    // random
  uint64_t listener = 0;  // random
  wire::SidebandAddresses addresses{};
  std::array<char, 14> provider{};
  wire::Protection protection{};
  wire::Password password{};
  uint32_t pid : 24 = 0;
  // So many of `addresses`, at their end, are second addresses for callers that have only IPv6.
  uint32_t second_addresses : 8 = 0;
};

static_assert(sizeof(Handle) == abi::handle_size);

// Reads `abi::handle_size` bytes. Throws unless they are a handle for `provider`.
Handle read_handle(const void* bytes, std::string_view provider);

}  // namespace weft
