#include "inquiry/finding.h"

#include <algorithm>

#include "base/text.h"

namespace weft::diagnosis {

std::string ranges_text(const std::set<int32_t>& numbers) {
  constexpr size_t most_named = 8;
  std::string text;
  size_t ranges = 0;
  for (auto first = numbers.begin(); first != numbers.end();) {
    if (++ranges > most_named) {
      return format("{} and {} more", text, std::distance(first, numbers.end()));
    }
    auto last = first;
    while (std::next(last) != numbers.end() && *std::next(last) == *last + 1) ++last;
    text += format("{}{}", text.empty() ? "" : ", ", *first);
    if (last != first) text += format("-{}", *last);
    first = std::next(last);
  }
  return text;
}

std::string names_text(const std::string& first, const std::vector<const Identity*>& all) {
  if (all.size() == 1) return first;
  std::set<int32_t> ranks;
  bool one_host = true;
  for (const Identity* who : all) {
    ranks.insert(who->rank);
    one_host &= who->host == all.front()->host;
  }
  if (ranks.size() < all.size() || *ranks.begin() < 0) {
    return format("{} and {} more", first, all.size() - 1);
  }
  return format("ranks {}{}", ranges_text(ranks), one_host ? " on " + all.front()->host : "");
}

std::string seconds_text(Time time) {
  const double seconds = in_seconds(time);
  if (time < 1s) return format("{} ms", time / 1ms);
  return format("{:.{}f} s", seconds, time < 10s ? 2 : time < 100s ? 1 : 0);
}

std::string percent_text(double share) { return format("{:.0f}%", 100 * share); }

double upper_median(std::vector<double> values) {
  if (values.empty()) return 0;
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

}  // namespace weft::diagnosis
