// The logger that a NetTable hands to its plugin.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "weft/abi/common.h"

namespace weft {

struct LogLine {
  abi::LogLevel level;
  std::string text;
};

// Keeps what any plugin logs, from any thread, for as long as it lives. Several may live at once.
class LogCapture {
 public:
  // Lines at least as severe as `echo` go to standard error, and as `keep` are kept.
  explicit LogCapture(abi::LogLevel echo = abi::LogLevel::none,
                      abi::LogLevel keep = abi::LogLevel::trace);
  LogCapture(const LogCapture&) = delete;
  LogCapture& operator=(const LogCapture&) = delete;
  ~LogCapture();

  std::vector<LogLine> lines() const;
  std::vector<std::string> warnings(std::string_view containing = {}) const;
  void clear();

  // Lines are kept back from standard error from the one call to the other. They then follow,
  // but for those that contain any of `dropping`.
  void hold_echo();
  void resume_echo(const std::vector<std::string>& dropping);

  static void logger(abi::LogLevel level, unsigned long subsystems, const char* file, int line,
                     const char* pattern, ...) __attribute__((format(printf, 5, 6)));

 private:
  abi::LogLevel echo_;
  abi::LogLevel keep_;
  std::vector<LogLine> lines_;                // under the one lock that all captures share
  std::optional<std::vector<LogLine>> held_;  // likewise
};

}  // namespace weft
