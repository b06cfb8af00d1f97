// Compares what became of a flow with what the drawing allows.
#pragma once

#include "networks/transfer.h"

namespace weft::test::networks {

// The promise that was broken, or nothing.
std::string broken_promise(const Hop& hop, const Outcome& outcome);

// The outcome in a line.
std::string summary(const Hop& hop, const Outcome& outcome);

}  // namespace weft::test::networks
