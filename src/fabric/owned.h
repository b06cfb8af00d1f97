// Owners of libfabric's objects, and the check of its set-up calls.
#pragma once

#include <rdma/fabric.h>

#include <memory>
#include <string_view>

#include "base/status.h"

namespace weft {

struct CloseFid {
  template <class Object>
  void operator()(Object* object) const {
    fi_close(&object->fid);
  }
};

template <class Object>
using Owned = std::unique_ptr<Object, CloseFid>;

struct FreeInfo {
  void operator()(fi_info* info) const { fi_freeinfo(info); }
};

using OwnedInfo = std::unique_ptr<fi_info, FreeInfo>;

// A copy of one entry, or a blank one for null.
OwnedInfo copy_info(const fi_info* info);

// Providers report that under many codes, or not at all, so we look for ourselves.
bool short_of_descriptors();

struct PortInUse : Error {
  using Error::Error;
};

// Throws for a negative `result`. Where a limit of the process may be the cause, the error says so.
void check(long result, std::string_view call, std::string_view nic);

// Calls a libfabric function that hands back a new object through its argument.
template <class Object, class Open>
Owned<Object> make(std::string_view nic, std::string_view call, Open open) {
  Object* object = nullptr;
  check(open(&object), call, nic);
  return Owned<Object>(object);
}

}  // namespace weft
