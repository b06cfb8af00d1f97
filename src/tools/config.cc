// `weft config`: the settings as the library would read them, and the defaults that it would set.
#include "base/settings_table.h"
#include "base/status.h"
#include "host/nccl_conf.h"
#include "tools/command.h"
#include "tools/config_survey.h"
#include "tools/json.h"
#include "tools/output.h"

namespace weft {
namespace {

struct ConfigOptions {
  bool json = false;
  bool markdown = false;
};

// The one of NCCL's configuration files that set this variable, or "".
std::string file_of(const std::string& variable) {
  const auto& files = adopt_nccl_conf().file_of;
  return files.contains(variable) ? files.at(variable) : "";
}

std::string source_text(const std::string& variable) {
  if (variable.empty()) return "default";
  const std::string file = file_of(variable);
  return file.empty() ? variable : format("{} in {}", variable, printable(file));
}

void print_platform(const PlatformSurvey& survey) {
  if (survey.values.empty()) return;
  const auto& [machine, provider, ranks] = survey.platform;
  print("\nWith provider {}{}{}", printable(provider), machine.empty() ? "" : " on " + machine,
        ranks > 1 ? format(", in a job of {} ranks", ranks) : "");
  std::vector<Row> rows = {{"NAME", "VALUE", "FROM"}};
  for (const auto& [name, value, source] : survey.values) {
    rows.push_back({printable(name), printable(value), printable(source)});
  }
  print_table(rows);
}

Json platform_json(const PlatformSurvey& survey) {
  Json values = Json::object();
  for (const auto& [name, value, source] : survey.values) {
    values.set(name, Json::object({{"value", value}, {"from", source}}));
  }
  return Json::object({{"machine", Json::text_or_null(survey.platform.machine)},
                       {"provider", survey.platform.provider},
                       {"ranks", survey.platform.ranks},
                       {"values", values}});
}

void print_settings_plain(const std::vector<Setting>& table, const SettingsSurvey& survey,
                          const PlatformSurvey& platform) {
  std::vector<Row> rows = {{"SETTING", "VALUE", "FROM", "MEANING"}};
  for (size_t i = 0; i < table.size(); ++i) {
    const std::string value = table[i].field.show(survey.settings);
    rows.push_back({table[i].name, value.empty() ? "-" : value, source_text(survey.sources[i]),
                    table[i].meaning});
  }
  print_table(rows);
  print_platform(platform);
}

void print_settings_json(const std::vector<Setting>& table, const SettingsSurvey& survey,
                         const PlatformSurvey& platform) {
  Json settings = Json::object();
  for (size_t i = 0; i < table.size(); ++i) {
    const Field& field = table[i].field;
    const std::string& source = survey.sources[i];
    settings.set(table[i].name, Json::object({{"value", field.show(survey.settings)},
                                              {"from", Json::text_or_null(source)},
                                              {"file", Json::text_or_null(file_of(source))},
                                              {"default", field.show({})},
                                              {"takes", field.forms},
                                              {"meaning", table[i].meaning}}));
  }
  print("{}", Json::object({{"settings", settings},
                            {"platform", platform_json(platform)},
                            {"problems", Json::array(survey.problems, std::identity())},
                            {"notes", Json::array(survey.notes, std::identity())}})
                  .text());
}

void print_markdown(const std::vector<Setting>& table) {
  print("| Setting | Default | Meaning | Takes | Also set by |\n|---|---|---|---|---|");
  for (const Setting& setting : table) {
    std::string aliases;
    for (const Alias& alias : alias_table()) {
      if (alias.setting == setting.name) aliases += format("`{}` ", alias.name);
    }
    print("| `{}` | {} | {} | {} | {}|", setting.name, setting.field.show({}), setting.meaning,
          setting.field.forms, aliases);
  }
}

int config(const ConfigOptions& options) {
  if (options.json && options.markdown) {
    throw Error(Status::invalid_argument, "choose one of --json and --markdown");
  }
  const std::vector<Setting> table = setting_table();
  if (options.markdown) {
    print_markdown(table);
    return 0;
  }
  SettingsSurvey survey = survey_settings();
  const PlatformSurvey platform = survey_platform(survey.settings);
  const NcclConf& conf = adopt_nccl_conf();
  for (const auto& problems : {conf.refusals, conf.problems, platform.problems}) {
    survey.problems.insert(survey.problems.end(), problems.begin(), problems.end());
  }
  (options.json ? print_settings_json : print_settings_plain)(table, survey, platform);
  for (const std::string& note : survey.notes) complain(note);
  for (const std::string& problem : survey.problems) complain(problem);
  return survey.problems.empty() ? 0 : exit_failure;
}

}  // namespace

Command config_command() {
  const auto options = std::make_shared<ConfigOptions>();
  return {
      .name = "config",
      .summary = "Show the settings in force, and exit 1 if one is bad or misspelt",
      .examples = "weft config\nWEFT_EAGER_MAX=8K weft config --json",
      .options = {flag("--json", "Print JSON", options->json),
                  flag("--markdown", "Print the manual's table of settings", options->markdown)},
      .run = [options] { return config(*options); }};
}

}  // namespace weft
