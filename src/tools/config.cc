// `weft config`: the settings as the library would read them.
#include "base/settings_table.h"
#include "base/status.h"
#include "tools/command.h"
#include "tools/json.h"
#include "tools/output.h"

namespace weft {
namespace {

struct ConfigOptions {
  bool json = false;
  bool markdown = false;
};

void print_plain(const std::vector<Setting>& table, const SettingsSurvey& survey) {
  std::vector<Row> rows = {{"SETTING", "VALUE", "FROM", "MEANING"}};
  for (size_t i = 0; i < table.size(); ++i) {
    const std::string value = table[i].field.show(survey.settings);
    const std::string& source = survey.sources[i];
    rows.push_back({table[i].name, value.empty() ? "-" : value, source.empty() ? "default" : source,
                    table[i].meaning});
  }
  print_table(rows);
}

void print_json(const std::vector<Setting>& table, const SettingsSurvey& survey) {
  Json settings = Json::object();
  for (size_t i = 0; i < table.size(); ++i) {
    const Field& field = table[i].field;
    const std::string& source = survey.sources[i];
    settings.set(table[i].name, Json::object({{"value", field.show(survey.settings)},
                                              {"from", Json::text_or_null(source)},
                                              {"default", field.show({})},
                                              {"takes", field.forms},
                                              {"meaning", table[i].meaning}}));
  }
  print("{}", Json::object({{"settings", settings},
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
  const SettingsSurvey survey = survey_settings();
  (options.json ? print_json : print_plain)(table, survey);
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
