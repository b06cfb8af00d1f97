// Reads the environment against the table of settings.
#include <unistd.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "base/log.h"
#include "base/settings_table.h"
#include "base/settings_values.h"
#include "base/status.h"

namespace weft {
namespace {

using Variables = std::map<std::string, std::string>;

constexpr std::string_view own_prefix = "WEFT_";

// Ours and aws-ofi-nccl's, as they are written. An empty value counts as unset.
Variables variables_of_interest() {
  Variables variables;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const size_t equals = text.find('=');
    if (equals == std::string_view::npos) continue;
    const std::string_view name = text.substr(0, equals);
    const std::string_view value = text.substr(equals + 1);
    const bool ours = lower_case(name).starts_with(lower_case(own_prefix));
    const bool theirs = name.starts_with("OFI_NCCL_") || name.starts_with("NCCL_OFI_");
    if ((ours || theirs) && !bare_value(value).empty()) variables.emplace(name, value);
  }
  return variables;
}

void add_problem(SettingsSurvey& survey, const Setting& setting, const std::string& problem) {
  survey.problems.push_back(problem);
  if (setting.vital && survey.error.empty()) survey.error = problem;
}

// Applies and removes the variables that speak for one setting. Returns the one that set it.
std::string apply(const Setting& setting, const std::vector<Alias>& aliases, Variables& variables,
                  SettingsSurvey& survey) {
  std::string source;
  const auto offer = [&](const std::string& name, const auto& translate) {
    const auto variable = variables.extract(name);
    if (!variable) return;
    const std::string_view written = variable.mapped();
    const std::string_view value = setting.field.as_written ? written : bare_value(written);
    if (!source.empty()) {
      survey.notes.push_back(format("{} is ignored, because {} is set", name, source));
    } else if (setting.field.read(translate(value), survey.settings)) {
      source = name;
    } else {
      add_problem(survey, setting,
                  format("{}='{}' is {}: {} takes {}", name, printable(value),
                         setting.vital ? "refused" : "ignored",
                         name == setting.name ? "it" : setting.name, setting.field.forms));
    }
  };
  offer(setting.name, std::identity());
  for (const Alias& alias : aliases) {
    if (alias.setting == setting.name) offer(alias.name, alias.translate);
  }
  return source;
}

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (letter == to[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

// The setting that `name` was probably meant to be. Null for the likes of a module's WEFT_HOME.
const Setting* nearest_setting(std::string_view name, const std::vector<Setting>& table) {
  const std::string typed = lower_case(name.substr(own_prefix.size()));
  if (is_one_of(typed, "dir,path")) return nullptr;  // near ours, but a module's as well
  const Setting* nearest = nullptr;
  size_t least = SIZE_MAX;
  for (const Setting& setting : table) {
    const std::string real = lower_case(setting.name.substr(own_prefix.size()));
    const size_t distance = edit_distance(typed, real);
    const bool overlaps = typed.size() >= 3 && (real.find(typed) != std::string::npos ||
                                                typed.find(real) != std::string::npos);
    if (distance < least && (overlaps || distance <= std::max<size_t>(2, real.size() / 2))) {
      nearest = &setting;
      least = distance;
    }
  }
  return nearest;
}

void explain_unknown(const Variables& unknown, const std::vector<Setting>& table,
                     SettingsSurvey& survey) {
  std::string ignored;
  for (const auto& [name, value] : unknown) {
    const bool ours = lower_case(name).starts_with(lower_case(own_prefix));
    if (const Setting* nearest = ours ? nearest_setting(name, table) : nullptr) {
      add_problem(survey, *nearest,
                  format("{} is not a setting: did you mean {}?", printable(name), nearest->name));
    } else {
      ignored += (ignored.empty() ? "" : ", ") + printable(name);
    }
  }
  if (!ignored.empty()) survey.notes.push_back("Ignored, as Weft has no such setting: " + ignored);
}

}  // namespace

SettingsSurvey survey_settings() {
  const std::vector<Setting> table = setting_table();
  const std::vector<Alias> aliases = alias_table();
  Variables variables = variables_of_interest();
  SettingsSurvey survey;
  for (const Setting& setting : table) {
    survey.sources.push_back(apply(setting, aliases, variables, survey));
  }
  explain_unknown(variables, table, survey);
  return survey;
}

Settings read_settings() {
  const SettingsSurvey survey = survey_settings();
  for (const std::string& problem : survey.problems) {
    if (problem != survey.error) log::warn("{}", problem);
  }
  if (!survey.error.empty()) throw Error(Status::invalid_usage, "{}", survey.error);
  for (const std::string& note : survey.notes) log::info("{}", note);
  return survey.settings;
}

}  // namespace weft
