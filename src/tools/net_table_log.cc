#include "tools/net_table_log.h"

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <mutex>

namespace weft {
namespace {

struct Captures {
  std::mutex mutex;
  std::vector<LogCapture*> live;
};

// Never destroyed: a plugin's threads may log while the process exits.
Captures& captures() {
  static auto* const all = new Captures;
  return *all;
}

void echo_line(abi::LogLevel level, const char* text) {
  std::fprintf(stderr, "%s %s\n", level == abi::LogLevel::warn ? "WARN" : "INFO", text);
}

}  // namespace

LogCapture::LogCapture(abi::LogLevel echo, abi::LogLevel keep) : echo_(echo), keep_(keep) {
  const std::lock_guard lock(captures().mutex);
  captures().live.push_back(this);
}

LogCapture::~LogCapture() {
  const std::lock_guard lock(captures().mutex);
  std::erase(captures().live, this);
}

std::vector<LogLine> LogCapture::lines() const {
  const std::lock_guard lock(captures().mutex);
  return lines_;
}

std::vector<std::string> LogCapture::warnings(std::string_view containing) const {
  std::vector<std::string> found;
  for (LogLine& line : lines()) {
    if (line.level == abi::LogLevel::warn && line.text.find(containing) != std::string::npos) {
      found.push_back(std::move(line.text));
    }
  }
  return found;
}

void LogCapture::clear() {
  const std::lock_guard lock(captures().mutex);
  lines_.clear();
}

void LogCapture::hold_echo() {
  const std::lock_guard lock(captures().mutex);
  held_.emplace();
}

void LogCapture::resume_echo(const std::vector<std::string>& dropping) {
  const std::lock_guard lock(captures().mutex);
  if (!held_) return;
  for (const LogLine& line : *held_) {
    const auto in_line = [&](const std::string& part) { return line.text.find(part) != part.npos; };
    if (std::ranges::none_of(dropping, in_line)) echo_line(line.level, line.text.c_str());
  }
  held_.reset();
}

void LogCapture::logger(abi::LogLevel level, unsigned long /*subsystems*/, const char* /*file*/,
                        int /*line*/, const char* pattern, ...) {
  char text[4096];
  va_list arguments;
  va_start(arguments, pattern);
  std::vsnprintf(text, sizeof text, pattern, arguments);
  va_end(arguments);

  const std::lock_guard lock(captures().mutex);
  bool echo = false;
  for (LogCapture* capture : captures().live) {
    if (level <= capture->keep_) capture->lines_.push_back({level, text});
    if (level > capture->echo_) continue;
    if (capture->held_) capture->held_->push_back({level, text});
    echo = echo || !capture->held_;
  }
  if (echo) echo_line(level, text);
}

}  // namespace weft
