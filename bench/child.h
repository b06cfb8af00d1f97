// Another program, and the lines that it exchanges with this one. It never outlives this one.
#pragma once

#include <sys/types.h>

#include <optional>

#include "system.h"

namespace weft::bench {

class Child {
 public:
  // `environment` has VARIABLE=value to set a variable, and VARIABLE to unset it. The program talks
  // on `descriptor`. All else that it prints goes to the end of `log`, or to standard error.
  Child(std::vector<std::string> words, std::vector<std::string> environment, int descriptor,
        const std::string& log = "");
  Child(const Child&) = delete;
  ~Child() { stop(); }

  // If the program has ended, the next read finds that out.
  void write_line(const std::string& line) const;
  // Empty if the program has ended or the deadline has passed.
  std::optional<std::string> read_line(double deadline);
  bool has_ended() const { return ended_; }
  // Kills the program, and says how it ended.
  std::string stop();

 private:
  Descriptor channel_;
  pid_t pid_ = 0;
  std::string unread_;
  bool ended_ = false;
};

}  // namespace weft::bench
