// libfabric's variables. It reads them at its first call, before any provider has been chosen.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "host/cards.h"
#include "platform/defaults.h"

namespace weft {

// Unless these are 0, the TCP providers call a send done once its tail is in a buffer of theirs,
// which would be lost with the process. The second provider exists only before libfabric 1.18.
inline constexpr std::array tcp_staging_variables = {"FI_TCP_STAGING_SBUF_SIZE",
                                                     "FI_NET_STAGING_SBUF_SIZE"};

bool fi_provider_allows(std::string_view provider);

// The name that profiles know a provider by: efa for efa-direct, and tcp for net and tcp;ofi_rxm.
std::string provider_family(std::string_view provider);

// The family that these cards and FI_PROVIDER point to.
std::string likely_provider(const std::vector<Card>& cards);

// Calls set_libfabric_defaults, and then sets the variables that the cards need.
void prepare_libfabric(const std::vector<Card>& cards, Defaults& defaults);

}  // namespace weft
