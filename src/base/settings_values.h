// Values as people type them, and as they like to read them. Letter case matters only in the B
// of a speed. What could mean two things is refused.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace weft {

// `text` without the spaces and quotes around it.
std::string_view trimmed(std::string_view text);
std::string lower_case(std::string_view text);
// The trimmed pieces between separators. Empty pieces are kept.
std::vector<std::string_view> split(std::string_view text, char separator);
// `list` has commas between its entries.
bool is_one_of(std::string_view word, std::string_view list);

// A value without its comment, spaces and quotes. Empty for the words that a template writes where
// YAML had no value.
std::string_view bare_value(std::string_view text);
// A path as it is written, so spaces and '#' are part of it. Only what an env file adds is dropped:
// a carriage return, quotes around the whole path, and padding that begins before its / or ~.
std::string_view written_path(std::string_view text);

// yes, on, true or 1; no, off, false or 0.
std::optional<bool> parse_switch(std::string_view text);
// 16384, 16_384, 16384.0, 1.6384e+04 or 0x4000.
std::optional<size_t> parse_count(std::string_view text);
// 65536, 64K, 64 KiB or 1.5M. Every unit is a power of 1024.
std::optional<size_t> parse_size(std::string_view text);
// 25000, 25G, 25 Gbit/s, 25GbE or 3.125GB/s, as Mbit/s.
std::optional<size_t> parse_speed(std::string_view text);
// 5s, 500ms, 1.5 min, 1h30m or 00:30:00. A bare number counts in `bare`.
std::optional<std::chrono::microseconds> parse_time(
    std::string_view text, std::chrono::microseconds bare = std::chrono::seconds(1));
// 40000-40999, or one port. Both ends are in the range.
std::optional<std::pair<uint16_t, uint16_t>> parse_ports(std::string_view text);
// A list from YAML, such as "['a', 'b']" or "[a b]", becomes "a,b". Other text stays as it is.
std::string without_brackets(std::string_view list);

// Each is exact, in the largest unit that divides the value.
std::string size_text(size_t bytes);
std::string speed_text(size_t megabits);
std::string time_text(std::chrono::microseconds time);

}  // namespace weft
