// The settings as data, for the parser, `weft config` and the manual.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/settings.h"

namespace weft {

// A field of Settings, seen as text.
struct Field {
  std::string forms;                                      // what `read` accepts, in words
  std::function<bool(std::string_view, Settings&)> read;  // false leaves the field alone
  std::function<std::string(const Settings&)> show;
  bool as_written = false;  // `read` gets the value with its spaces, quotes and comment
};

struct Setting {
  std::string name;
  Field field;
  std::string meaning;
  bool vital = false;  // a bad value or a misspelt name is an error
};

// One of aws-ofi-nccl's variables, which stands in for a setting that the user left unset.
struct Alias {
  std::string name;
  std::string setting;
  // Into the setting's own words. It passes on what it does not know, for the setting to judge.
  std::string (*translate)(std::string_view value);
};

std::vector<Setting> setting_table();
std::vector<Alias> alias_table();

// What the environment says.
struct SettingsSurvey {
  Settings settings;
  std::vector<std::string> sources;   // for each row of the table, the variable that set it, if any
  std::vector<std::string> problems;  // bad values and misspelt names
  std::string error;                  // the first of those that concerns a vital setting
  std::vector<std::string> notes;     // variables that do no harm and have no effect
};

SettingsSurvey survey_settings();

}  // namespace weft
