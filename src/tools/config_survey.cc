#include "tools/config_survey.h"

#include <unistd.h>

#include <map>

#include "base/status.h"
#include "fabric/variables.h"
#include "host/job.h"
#include "host/nccl_conf.h"

namespace weft {
namespace {

using Variables = std::map<std::string, std::string>;

// An empty value counts as unset.
Variables network_variables() {
  Variables variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string_view name = text.substr(0, text.find('='));
    const bool wanted = name.starts_with("NCCL_") || name.starts_with("RCCL_") ||
                        name.starts_with("FI_") || name.ends_with("_FORK_SAFE");
    if (wanted && text.size() > name.size() + 1)
      variables.emplace(name, text.substr(name.size() + 1));
  }
  return variables;
}

}  // namespace

PlatformSurvey survey_platform(const Settings& settings) {
  const Variables users = network_variables();
  const std::vector<Card> cards = fabric_cards();
  PlatformSurvey survey{{.provider = likely_provider(cards), .ranks = job_size()}};
  Defaults defaults;
  try {
    const std::vector<Profile> profiles = load_profiles(settings.profile_path, survey.problems);
    const Topology topology = read_topology();
    if (!topology.xml_refusal.empty()) survey.problems.push_back(topology.xml_refusal);
    survey.platform.machine = topology.machine;
    defaults = defaults_for(profiles, survey.platform);
    drop_overruled(settings, defaults);
    set_nccl_defaults(defaults);
    prepare_libfabric(cards, defaults);
  } catch (const Error& error) {
    survey.problems.emplace_back(error.what());
  }

  const auto& file_of = adopt_nccl_conf().file_of;
  for (const auto& [name, value] : network_variables()) {
    if (!users.contains(name)) {
      defaults.emplace(name, Default{value, "Weft"});
    } else {
      defaults[name] = {value, file_of.contains(name) ? file_of.at(name) : "environment"};
    }
  }
  for (const auto& [name, it] : defaults) survey.values.push_back({name, it.value, it.file});
  return survey;
}

}  // namespace weft
