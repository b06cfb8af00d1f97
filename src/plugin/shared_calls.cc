#include "plugin/shared_calls.h"

#include "plugin/guard.h"
#include "plugin/lifetime.h"

namespace weft {

Status init(void** context, int traffic_class, abi::Logger logger, int version) {
  return guarded("init", [&] {
    required(context, "context") = nullptr;
    *context = as_pointer(open_context(logger, traffic_class, version));
  });
}

Status finalize(void* context) {
  return guarded_clean_up("finalize", [&] { close_context(as_number(context)); });
}

Status count_devices(int* count) {
  return guarded("devices", [&] { required(count, "count") = engine().device_count(); });
}

Status open_listener(void* context, int device, void* handle, void** listener, bool for_group) {
  return guarded("listen", [&] {
    required(listener, "listener") = nullptr;
    std::byte& out = required(static_cast<std::byte*>(handle), "handle");
    const Handle made = engine().listen(as_number(context), device, for_group);
    std::memcpy(&out, &made, sizeof made);
    *listener = as_pointer(made.listener);
  });
}

Status close_listener(void* listener) {
  return guarded_clean_up("closeListen", [&] {
    if (listener != nullptr) engine().close_listener(as_number(listener));
  });
}

}  // namespace weft
