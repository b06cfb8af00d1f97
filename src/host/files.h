// Reading files: the small ones of /proc and /sys, and those that a user names.
#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

// Whether a user's file may be a pipe. A file that every rank reads may not.
enum class Pipes { refuse, allow };

// A file that a user names. Throws an Error with the cause, but not the path, if the file cannot be
// read or has more than `limit` bytes. Only a pipe that has a writer is waited for, and for 10 s.
std::string read_input(const std::string& path, size_t limit, Pipes pipes = Pipes::refuse);
// The first `size` bytes of such a file, or all of a shorter one.
std::string read_input_start(const std::string& path, size_t size);

// For /proc and /sys, where a missing file is a normal answer. Empty, with errno set, on failure.
std::optional<std::string> read_file(const std::string& path);
// The file's first line, or "".
std::string read_line(const std::string& path);
// The names in a directory, sorted, without the hidden ones.
std::vector<std::string> list_directory(const std::string& path);
// A link that leads nowhere exists too.
bool exists(const std::string& path);
// `path` with its links followed, or "" if it does not exist.
std::string resolve_path(const std::string& path);

// The pieces of `text` between any of `separators`, without the empty ones.
std::vector<std::string> fields(std::string_view text, std::string_view separators);

// The number that `text` begins with.
template <class Number>
std::optional<Number> leading_number(std::string_view text, int base = 10) {
  Number value{};
  if (std::from_chars(text.begin(), text.end(), value, base).ec != std::errc()) return {};
  return value;
}

}  // namespace weft
