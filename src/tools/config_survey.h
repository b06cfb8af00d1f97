// The variables of NCCL, RCCL and libfabric that a job on this host would have, for `weft config`.
#pragma once

#include <string>
#include <vector>

#include "base/settings.h"
#include "platform/profile.h"

namespace weft {

struct ValueInForce {
  std::string name;  // of a variable, or of a property of the NICs
  std::string value;
  std::string source;  // a profile, one of NCCL's files, "environment" or "Weft"
};

struct PlatformSurvey {
  Platform platform;  // whose provider is the likely one, since no NIC is opened
  std::vector<ValueInForce> values;
  std::vector<std::string> problems;
};

// Sets the defaults in this process, as the library would.
PlatformSurvey survey_platform(const Settings& settings);

}  // namespace weft
