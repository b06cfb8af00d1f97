#include "base/settings_filter.h"

#include <algorithm>

#include "base/settings_values.h"
#include "base/text.h"

namespace weft {
namespace {

bool take_mark(std::string_view& text, char mark) {
  text = trimmed(text);
  if (!text.starts_with(mark)) return false;
  text.remove_prefix(1);
  return true;
}

bool is_name(std::string_view text) {
  return text.find_first_of("^=*?;$[]{} ") == text.npos && printable(text) == text;
}

}  // namespace

NicFilter::NicFilter(std::string_view text)
    : excludes_(take_mark(text, '^')), exact_(take_mark(text, '=')) {
  for (const std::string_view entry : split(text, ',')) {
    // NCCL allows a rail and a plane after the port. They select nothing.
    const auto fields = split(entry, ':');
    const std::string_view port = fields.size() > 1 ? fields[1] : "";
    well_formed_ &= port.empty() || parse_count(port);
    add(fields[0], parse_count(port));
  }
}

NicFilter NicFilter::all_but(std::string_view list) {
  NicFilter filter("^=");
  bool any_name = false;
  for (const std::string_view name : split(list, ',')) {
    filter.add(name, std::nullopt);
    any_name |= !name.empty() && is_name(name);
  }
  // One bad entry must not bring back the interfaces that the others leave out.
  filter.well_formed_ |= any_name;
  return filter;
}

void NicFilter::add(std::string_view name, std::optional<size_t> port) {
  if (name.empty()) return;
  patterns_.push_back({std::string(name), port});
  well_formed_ &= is_name(name);
}

bool NicFilter::matches(const Pattern& pattern, std::string_view name) const {
  if (!exact_) name = name.substr(0, pattern.name.size());
  return pattern.any_case ? lower_case(name) == lower_case(pattern.name) : name == pattern.name;
}

bool NicFilter::matches_any(const Pattern& pattern, const std::vector<std::string>& names) const {
  return std::ranges::any_of(names, [&](const auto& name) { return matches(pattern, name); });
}

bool NicFilter::passes(std::string_view name, int port) const {
  const auto selects = [&](const Pattern& pattern) {
    return matches(pattern, name) && (!pattern.port || port < 0 || *pattern.port == size_t(port));
  };
  return patterns_.empty() || std::ranges::any_of(patterns_, selects) != excludes_;
}

NicFilter& NicFilter::forgive_case(const std::vector<std::string>& names) {
  for (Pattern& pattern : patterns_) pattern.any_case |= !matches_any(pattern, names);
  return *this;
}

std::vector<std::string> NicFilter::unmatched(const std::vector<std::string>& names) const {
  std::vector<std::string> entries;
  for (const Pattern& pattern : patterns_) {
    if (!matches_any(pattern, names)) entries.push_back(pattern.name);
  }
  return entries;
}

}  // namespace weft
