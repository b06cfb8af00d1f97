// Symmetric windows. Their calls are looked up at run time, so that the programs build against an
// NCCL that is older than they are.
#pragma once

#include <dlfcn.h>

#include "job.h"

namespace weft::test {

template <class... Arguments>
ncclResult_t nccl(const char* name, Arguments... arguments) {
  void* call = dlsym(RTLD_DEFAULT, name);
  REQUIRE(call != nullptr);
  return reinterpret_cast<ncclResult_t (*)(Arguments...)>(call)(arguments...);
}

struct Window {
  Window(ncclComm_t comm, size_t size) {
    constexpr int symmetric = 1;
    CALL(nccl("ncclMemAlloc", &data, size));
    CALL(cudaMemset(data, 0, size));
    CALL(nccl("ncclCommWindowRegister", comm, data, size, &window, symmetric));
  }

  void* data = nullptr;
  void* window = nullptr;
};

}  // namespace weft::test
