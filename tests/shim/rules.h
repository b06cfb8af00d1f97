// The rules of a post and of a poll. A breach ends the test.
#pragma once

#include "objects.h"

namespace shim {

void check_post(const Endpoint& endpoint, const Operation& operation);
void check_read(const Queue& queue);
void check_poll(Domain& domain);
void check_room(const Queue& queue);

// Under FI_CONTEXT and FI_CONTEXT2, a context is the provider's scratch space from the post until
// its completion is read.
void borrow_context(const Endpoint& endpoint, void* context);
void return_context(const Endpoint& endpoint, const void* context);

}  // namespace shim
