// Any 128 bytes as a handle: they are refused with an error, or name a listener of our provider.
#include "wire/handle.h"

#include <netinet/in.h>

#include <cstdlib>

#include "base/status.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace weft;
  if (size < sizeof(Handle)) return -1;
  try {
    const Handle handle = read_handle(data, "efa-direct");
    if (handle.listener == 0 || wire::stored_text(handle.provider) != "efa-direct") std::abort();
    // What `connect` does with the addresses, short of dialling them.
    for (const wire::SidebandAddress& place : handle.addresses) {
      sockaddr_storage address{};
      if (place.address.to_sockaddr(place.port, address) > sizeof address) std::abort();
      if (place.address.text().empty() || !place.address.shares_prefix(place.address, 128))
        std::abort();
    }
  } catch (const Error& error) {
    if (printable(error.what()) != error.what()) std::abort();
  }
  return 0;
}
