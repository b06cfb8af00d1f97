#include "onesided/rma_group.h"

namespace weft::test {

void RmaGroup::wait(void* request) const {
  await("a one-sided request", [&] { return test(request); });
}

void RmaGroup::wait(const std::vector<void*>& requests) const {
  for (void* request : requests) wait(request);
}

void RmaGroup::flush(void* segment) const {
  if (void* request = start_flush(segment)) wait(request);
}

}  // namespace weft::test
