#include "base/settings_values.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <span>
#include <utility>

#include "base/text.h"

namespace weft {
namespace {

struct Unit {
  std::string_view spellings;  // with commas between; the first is the one we print
  double factor;
};
using Units = std::span<const Unit>;

constexpr Unit size_units[] = {{"GiB,G,GB,Gi,Gbyte,Gbytes", 1 << 30},
                               {"MiB,M,MB,Mi,Mbyte,Mbytes", 1 << 20},
                               {"KiB,K,KB,Ki,Kbyte,Kbytes", 1 << 10},
                               {"B,byte,bytes", 1}};
constexpr Unit bit_rates[] = {{"Gbit/s,Gbits/s,Gbit,Gb/s,Gbps,Gb,G,GbE,GE,GigE", 1e3},
                              {"Mbit/s,Mbits/s,Mbit,Mb/s,Mbps,Mb,M", 1},
                              {"Tbit/s,Tbits/s,Tbit,Tb/s,Tbps,Tb,T,TbE", 1e6}};
constexpr Unit byte_rates[] = {{"GB/s,GBps,Gbyte/s,Gbytes/s", 8e3},
                               {"MB/s,MBps,Mbyte/s,Mbytes/s", 8},
                               {"TB/s,TBps,Tbyte/s,Tbytes/s", 8e6},
                               {"GiB/s", 0x1p33 / 1e6},
                               {"MiB/s", 0x1p23 / 1e6}};
constexpr Unit time_units[] = {{"h,hr,hrs,hour,hours", 3600e6},
                               {"min,m,mins,minute,minutes", 60e6},
                               {"s,sec,secs,second,seconds", 1e6},
                               {"ms,msec,msecs,millisecond,milliseconds", 1e3},
                               {"us,usec,usecs,\u00b5s,\u03bcs,microsecond,microseconds", 1},
                               {"d,day,days", 86400e6},
                               {"ns,nsec", 1e-3}};

bool is_digit(char c) { return c >= '0' && c <= '9'; }

std::optional<double> factor_of(std::string_view word, Units units) {
  for (const Unit& unit : units) {
    if (is_one_of(word, unit.spellings)) return unit.factor;
  }
  return std::nullopt;
}

// "Gb/s" is bits and "GB/s" is bytes. "GB" and "GBPS" are written for either, so they are refused.
std::optional<double> speed_factor(std::string_view word) {
  const auto bits = factor_of(word, bit_rates);
  const auto bytes = factor_of(word, byte_rates);
  if (word.size() < 2 || word[1] != 'B') return bits ? bits : bytes;
  if (bits && bytes) return word.ends_with('s') ? bytes : std::nullopt;
  return word.size() == 2 ? std::nullopt : bits ? bits : bytes;
}

// Takes the number that `text` begins with. YAML allows 65_536, and Helm writes 1.048576e+06.
std::optional<double> take_number(std::string_view& text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  std::string digits;
  size_t length = 0;
  for (; length < text.size(); ++length) {
    const char c = text[length];
    const char next = length + 1 < text.size() ? text[length + 1] : '\0';
    const bool exponent = (c == 'e' || c == 'E') && (is_digit(next) || next == '+' || next == '-');
    const bool sign = (c == '+' || c == '-') && (digits.ends_with('e') || digits.ends_with('E'));
    if (c == '_' && length > 0 && is_digit(next)) continue;
    if (!is_digit(c) && c != '.' && !exponent && !sign) break;
    digits += c;
  }
  text.remove_prefix(length);
  double number = 0;
  const char* const end = digits.data() + digits.size();
  const auto [rest, error] = std::from_chars(digits.data(), end, number);
  if (error != std::errc() || rest != end) return std::nullopt;
  return number;
}

// Up, because zero often has a meaning of its own.
std::optional<uint64_t> rounded(std::optional<double> value) {
  constexpr double largest_exact = 0x1p53;
  constexpr double below_rounding_error = 1 - 0x1p-51;
  if (!value || *value > largest_exact) return std::nullopt;
  return static_cast<uint64_t>(std::ceil(*value * below_rounding_error));
}

// Without a unit it must be a whole number.
std::optional<uint64_t> parse_quantity(std::string_view text,
                                       std::optional<double> (*unit)(std::string_view)) {
  if (const auto count = parse_count(text)) return rounded(*count);
  text = trimmed(text);
  const auto number = take_number(text);
  const auto factor = unit(trimmed(text));
  return number && factor ? rounded(*number * *factor) : std::nullopt;
}

// Slurm's [D-]HH:MM:SS, in microseconds. "30:00" could be hours or minutes, so it is refused.
std::optional<double> parse_clock_time(std::string_view text) {
  const auto days = split(text, '-');
  const auto parts = split(days.back(), ':');
  if (days.size() > 2 || parts.size() != 3) return std::nullopt;
  const auto day = days.size() == 2 ? parse_count(days[0]) : 0;
  const auto hour = parse_count(parts[0]);
  const auto minute = parse_count(parts[1]);
  const auto second = parse_count(parts[2]);
  if (!day || !hour || !minute || !second) return std::nullopt;
  return (((24.0 * *day + *hour) * 60 + *minute) * 60 + *second) * 1e6;
}

// Like "5s" or "1h 30m", in microseconds. Each unit must be smaller than the one before.
std::optional<double> parse_time_terms(std::string_view text, double bare) {
  double total = 0;
  double last_factor = INFINITY;
  do {
    const auto number = take_number(text);
    if (number && text.empty() && last_factor == INFINITY) return *number * bare;
    const std::string_view word = text.substr(0, text.find_first_of("0123456789."));
    const auto factor = factor_of(trimmed(word), time_units);
    if (!number || !factor || *factor >= last_factor) return std::nullopt;
    total += *number * *factor;
    last_factor = *factor;
    text.remove_prefix(word.size());
  } while (!text.empty());
  return total;
}

// The units that come after the one whose factor is 1 are only read.
std::string quantity_text(uint64_t value, Units units) {
  if (value == 0) return "0";
  for (const Unit& unit : units) {
    const auto factor = static_cast<uint64_t>(unit.factor);
    if (value % factor != 0) continue;
    return format("{} {}", value / factor, split(unit.spellings, ',').front());
  }
  return {};
}

}  // namespace

// Text that is pasted from a page or a chat brings no-break spaces and curly quotes with it.
std::string_view trimmed(std::string_view text) {
  constexpr std::string_view wrappings[] = {" ",      "\t",     "\r",     "\n",     "\"",
                                            "'",      "\u00a0", "\u202f", "\u200b", "\ufeff",
                                            "\u2018", "\u2019", "\u201c", "\u201d"};
  for (size_t before = 0; std::exchange(before, text.size()) != text.size();) {
    for (const std::string_view wrapping : wrappings) {
      if (text.starts_with(wrapping)) text.remove_prefix(wrapping.size());
      if (text.ends_with(wrapping)) text.remove_suffix(wrapping.size());
    }
  }
  return text;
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

// Docker's env files and nccl.conf leave a comment in the value.
std::string_view bare_value(std::string_view text) {
  text = trimmed(text.substr(0, std::min(text.find(" #"), text.find("\t#"))));
  return is_one_of(text, "null,<nil>,<no value>") ? "" : text;
}

std::string_view written_path(std::string_view text) {
  constexpr std::string_view blanks = " \t";
  constexpr std::pair<std::string_view, std::string_view> quotes[] = {
      {"\"", "\""}, {"'", "'"}, {"\u2018", "\u2019"}, {"\u201c", "\u201d"}};
  text = text.substr(0, text.find_last_not_of("\r\n") + 1);
  const std::string_view unpadded =
      text.substr(std::min(text.find_first_not_of(blanks), text.size()));
  for (const auto& [opening, closing] : quotes) {
    if (!unpadded.starts_with(opening)) continue;
    const std::string_view rest = unpadded.substr(opening.size());
    const size_t end = rest.rfind(closing);
    if (end != rest.npos && bare_value(rest.substr(end + closing.size())).empty()) {
      return rest.substr(0, end);
    }
  }
  const std::string_view inner = trimmed(text);
  const bool padded = inner.data() != text.data();
  return padded && (inner.starts_with('/') || inner.starts_with('~')) ? inner : text;
}

std::optional<bool> parse_switch(std::string_view text) {
  if (is_one_of(trimmed(text), "yes,y,on,true,1")) return true;
  if (is_one_of(trimmed(text), "no,n,off,false,0")) return false;
  return std::nullopt;
}

std::optional<size_t> parse_count(std::string_view text) {
  text = trimmed(text);
  const bool hex = text.starts_with("0x") || text.starts_with("0X");
  size_t count = 0;
  const auto [rest, error] =
      std::from_chars(text.begin() + (hex ? 2 : 0), text.end(), count, hex ? 16 : 10);
  if (error == std::errc() && rest == text.end()) return count;
  // YAML may write 16 as 16.0, but in much of the world 16.000 is sixteen thousand.
  if (text.size() > 4 && text[text.size() - 4] == '.' && is_digit(text[text.size() - 2])) return {};
  const auto number = take_number(text);
  if (!number || !text.empty() || *number != std::floor(*number)) return std::nullopt;
  return rounded(number);
}

std::optional<size_t> parse_size(std::string_view text) {
  return parse_quantity(text, [](std::string_view word) { return factor_of(word, size_units); });
}

std::optional<size_t> parse_speed(std::string_view text) {
  return parse_quantity(text, speed_factor);
}

std::optional<std::chrono::microseconds> parse_time(std::string_view text,
                                                    std::chrono::microseconds bare) {
  text = trimmed(text);
  const auto count = rounded(text.find(':') != text.npos ? parse_clock_time(text)
                                                         : parse_time_terms(text, bare.count()));
  if (!count) return std::nullopt;
  return std::chrono::microseconds(*count);
}

std::optional<std::pair<uint16_t, uint16_t>> parse_ports(std::string_view text) {
  text = trimmed(text);
  std::optional<size_t> low = parse_count(text);
  std::optional<size_t> high = low;
  for (const std::string_view between : {"-", ":", "..", "\u2013", " ", "\t"}) {
    const size_t at = text.find(between);
    if (at == text.npos) continue;
    low = parse_count(text.substr(0, at));
    high = parse_count(text.substr(at + between.size()));
    break;
  }
  if (!low || !high || *low < 1 || *low > *high || *high > UINT16_MAX) return std::nullopt;
  return std::pair<uint16_t, uint16_t>(*low, *high);
}

std::string without_brackets(std::string_view list) {
  list = trimmed(list);
  if (!list.starts_with('[') || !list.ends_with(']')) return std::string(list);
  std::string entries;
  for (const std::string_view group : split(list.substr(1, list.size() - 2), ',')) {
    for (const std::string_view entry : split(group, ' ')) {
      if (!entry.empty()) entries += format("{}{}", entries.empty() ? "" : ",", entry);
    }
  }
  return entries;
}

std::string size_text(size_t bytes) { return quantity_text(bytes, size_units); }

std::string speed_text(size_t megabits) { return quantity_text(megabits, bit_rates); }

std::string time_text(std::chrono::microseconds time) {
  return quantity_text(time.count(), time_units);
}

}  // namespace weft
