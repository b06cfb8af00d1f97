#include "plugin/guard.h"

#include "base/log.h"

namespace weft {

void refuse_null(const char* what) {
  throw Error(Status::invalid_argument, "The {} is NULL", what);
}

Status report_exception(const char* call) noexcept {
  Status status = Status::internal_error;
  try {
    try {
      throw;
    } catch (const Error& error) {
      status = error.status();
      log::warn("{}: {}", call, error.what());
    } catch (const std::bad_alloc&) {
      status = Status::system_error;
      log::warn("{}: out of memory", call);
    } catch (const std::exception& error) {
      log::warn("{}: {}", call, error.what());
    }
  } catch (...) {
    return status;  // there is no way left to say more
  }
  return status;
}

}  // namespace weft
