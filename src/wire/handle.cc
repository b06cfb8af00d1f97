#include "wire/handle.h"

#include <algorithm>

#include "base/status.h"

namespace weft {

Handle read_handle(const void* bytes, std::string_view provider) {
  if (bytes == nullptr) throw Error(Status::invalid_argument, "The handle is NULL");
  Handle handle;
  std::memcpy(&handle, bytes, sizeof handle);

  if (std::ranges::all_of(wire::bytes_of(handle), [](std::byte b) { return b == std::byte{0}; })) {
    throw Error(Status::invalid_argument, "The handle is blank: listen has not filled it in");
  }
  if (handle.magic != wire::magic) {
    throw Error(Status::invalid_argument,
                "The handle is not one of Weft's: the peer runs another transport. Set NCCL_NET "
                "on every rank, so that a plugin which fails to load is an error");
  }
  if (handle.version != wire::version) {
    throw Error(Status::invalid_usage,
                "The peer speaks wire version {} and this process version {}: install the same "
                "Weft on every host",
                handle.version, wire::version);
  }
  if (handle.device == 0 || handle.listener == 0 || handle.addresses[0].port == 0) {
    throw Error(Status::invalid_argument, "The handle is damaged: it names no listener");
  }
  if (wire::stored_text(handle.provider) != provider.substr(0, handle.provider.size())) {
    throw Error(Status::invalid_usage,
                "The peer at {} (pid {}) uses provider {} and this process uses {}: give every "
                "host the same libfabric and FI_PROVIDER",
                handle.addresses[0].address.text(), uint32_t{handle.pid},
                printable(wire::stored_text(handle.provider)), provider);
  }
  return handle;
}

}  // namespace weft
