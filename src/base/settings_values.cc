#include "base/settings_values.h"

#include <charconv>
#include <cmath>
#include <cstdint>
#include <span>

#include "base/text.h"

namespace weft {
namespace {

struct Unit {
  std::string_view spellings;  // with commas between; the first is the one we print
  uint64_t factor;
};
using Units = std::span<const Unit>;

constexpr Unit size_units[] = {
    {"GiB,G,GB,Gi", 1 << 30}, {"MiB,M,MB,Mi", 1 << 20}, {"KiB,K,KB,Ki", 1 << 10}, {"B", 1}};
constexpr Unit speed_units[] = {{"Gbit/s,Gbit,Gb/s,Gbps,G", 1000}, {"Mbit/s,Mbit,Mb/s,Mbps,M", 1}};
constexpr Unit time_units[] = {{"h,hr,hour,hours", 3'600'000'000},
                               {"min,m,mins,minute,minutes", 60'000'000},
                               {"s,sec,secs,second,seconds", 1'000'000},
                               {"ms,msec", 1000},
                               {"us,usec,µs", 1}};

std::optional<uint64_t> factor_of(std::string_view word, Units units) {
  for (const Unit& unit : units) {
    if (is_one_of(word, unit.spellings)) return unit.factor;
  }
  return std::nullopt;
}

// Rounds up, because zero often has a meaning of its own.
std::optional<uint64_t> parse_quantity(std::string_view text, Units units, uint64_t bare) {
  constexpr double largest_exact = 0x1p53;
  constexpr double below_rounding_error = 1 - 0x1p-51;
  text = trimmed(text);
  const char* const end = text.data() + text.size();
  double number = 0;
  const auto [rest, error] = std::from_chars(text.data(), end, number, std::chars_format::fixed);
  if (error != std::errc() || !(number >= 0)) return std::nullopt;
  const auto factor = rest == end ? bare : factor_of(trimmed({rest, end}), units);
  if (!factor || number * *factor > largest_exact) return std::nullopt;
  return static_cast<uint64_t>(std::ceil(number * *factor * below_rounding_error));
}

std::string quantity_text(uint64_t value, Units units) {
  for (const Unit& unit : units) {
    if (value == 0 || value % unit.factor != 0) continue;
    return format("{} {}", value / unit.factor, split(unit.spellings, ',').front());
  }
  return "0";
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view wrapping = " \t\r\n\"'";
  const size_t first = text.find_first_not_of(wrapping);
  if (first == std::string_view::npos) return "";
  return text.substr(first, text.find_last_not_of(wrapping) + 1 - first);
}

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& c : result) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
  return result;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (;;) {
    const size_t end = text.find(separator);
    pieces.push_back(trimmed(text.substr(0, end)));
    if (end == std::string_view::npos) return pieces;
    text.remove_prefix(end + 1);
  }
}

bool is_one_of(std::string_view word, std::string_view list) {
  for (const std::string_view entry : split(list, ',')) {
    if (lower_case(entry) == lower_case(word)) return true;
  }
  return false;
}

std::optional<bool> parse_switch(std::string_view text) {
  if (is_one_of(trimmed(text), "yes,y,on,true,1")) return true;
  if (is_one_of(trimmed(text), "no,n,off,false,0")) return false;
  return std::nullopt;
}

std::optional<size_t> parse_count(std::string_view text) {
  text = trimmed(text);
  size_t count = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc() || rest != text.data() + text.size()) return std::nullopt;
  return count;
}

std::optional<size_t> parse_size(std::string_view text) {
  return parse_quantity(text, size_units, 1);
}

std::optional<size_t> parse_speed(std::string_view text) {
  return parse_quantity(text, speed_units, 1);
}

std::optional<std::chrono::microseconds> parse_time(std::string_view text,
                                                    std::chrono::microseconds bare) {
  const auto count = parse_quantity(text, time_units, bare.count());
  if (!count) return std::nullopt;
  return std::chrono::microseconds(*count);
}

std::string size_text(size_t bytes) { return quantity_text(bytes, size_units); }

std::string speed_text(size_t megabits) { return quantity_text(megabits, speed_units); }

std::string time_text(std::chrono::microseconds time) {
  return quantity_text(time.count(), time_units);
}

}  // namespace weft
