#include "tools/command.h"

#include <algorithm>
#include <utility>

#include "base/settings_values.h"
#include "base/status.h"

namespace weft {
namespace {

template <class Value>
struct Range {
  const char* noun;
  Value least;
  Value most;
  std::optional<Value> (*parse)(std::string_view);
  std::string (*show)(Value);
  const char* hint = "";  // for a value that cannot be read

  Value read(const std::string& option, std::string_view text) const {
    const std::optional<Value> value = parse(text);
    if (value && *value >= least && *value <= most) return *value;
    throw Error(Status::invalid_argument, "{} takes a {} from {} to {}, not '{}'{}", option,
                lower_case(noun), show(least), show(most), printable(text), value ? "" : hint);
  }

  // A target outside the range has no default to show.
  Option one(const std::string& name, const std::string& help, Value& target) const {
    const bool has_default = target >= least && target <= most;
    return {name, noun, has_default ? format("{} [{}]", help, show(target)) : help,
            [*this, name, &target](const std::string& text) { target = read(name, text); }};
  }

  // The first use replaces the default, and later ones add.
  Option several(const std::string& name, const std::string& help,
                 std::vector<Value>& target) const {
    std::string defaults;
    for (const Value value : target) defaults += (defaults.empty() ? "" : ", ") + show(value);
    auto set = [*this, name, &target, used = false](const std::string& text) mutable {
      if (!std::exchange(used, true)) target.clear();
      const std::string list = without_brackets(text);
      for (const std::string_view piece : split(list, ',')) {
        if (piece.size() == 3 && piece.starts_with('0') && parse_count(piece)) {
          throw Error(Status::invalid_argument,
                      "{} takes a list, so write '{}' without commas "
                      "between the thousands",
                      name, printable(text));
        }
        const Value value = read(name, piece);
        if (std::count(target.begin(), target.end(), value) == 0) target.push_back(value);
      }
    };
    return {name, format("{},...", noun), format("{} [{}]", help, defaults), set, true};
  }
};

Range<size_t> counts(size_t least, size_t most) {
  return {"NUMBER", least, most, parse_count, [](size_t count) { return format("{}", count); }};
}

std::string checked_path(const std::string& option, const std::string& path) {
  if (path.empty()) throw Error(Status::invalid_argument, "{} is given an empty path", option);
  return path;
}

}  // namespace

Option flag(std::string name, std::string help, bool& target) {
  return {std::move(name), "", std::move(help), [&target](const std::string&) { target = true; }};
}

Option text_option(std::string name, std::string value, std::string help, std::string& target) {
  return {std::move(name), std::move(value), std::move(help),
          [&target](const std::string& text) { target = trimmed(text); }};
}

Option path_option(std::string name, std::string value, std::string help, std::string& target) {
  auto set = [name, &target](const std::string& text) { target = checked_path(name, text); };
  return {std::move(name), std::move(value), std::move(help), set};
}

Option list_option(std::string name, std::string value, std::string help,
                   std::vector<std::string>& target) {
  auto add = [name, &target](const std::string& text) {
    target.push_back(checked_path(name, text));
  };
  return {std::move(name), std::move(value), std::move(help), add, true};
}

Option count_option(const std::string& name, const std::string& help, size_t least, size_t most,
                    size_t& target) {
  return counts(least, most).one(name, help, target);
}

Option speed_option(const std::string& name, const std::string& help, size_t& megabits) {
  return Range<size_t>{"SPEED",     1,          10'000'000,
                       parse_speed, speed_text, "; write 25Gbit/s for bits, or 25GB/s for bytes"}
      .one(name, help, megabits);
}

Option time_option(const std::string& name, const std::string& help,
                   std::chrono::microseconds& target) {
  using namespace std::chrono_literals;
  const auto parse = [](std::string_view text) { return parse_time(text); };
  return Range<std::chrono::microseconds>{
      "TIME", 1ms, 24h, parse, time_text, "; write it like 90s, 1h30m or 01:30:00"}
      .one(name, help, target);
}

Option counts_option(const std::string& name, const std::string& help, size_t least, size_t most,
                     std::vector<size_t>& target) {
  return counts(least, most).several(name, help, target);
}

Option sizes_option(const std::string& name, const std::string& help, size_t least, size_t most,
                    std::vector<size_t>& target) {
  return Range<size_t>{"SIZE", least, most, parse_size, size_text}.several(name, help, target);
}

}  // namespace weft
