// A meter's process, seen from the comparison. Whatever goes wrong there ends that process alone.
#pragma once

#include <sys/types.h>

#include <optional>

#include "contender.h"
#include "meter.h"
#include "system.h"

namespace weft::bench {

class MeterProcess {
 public:
  // Returns at once, so that all meters start up side by side.
  MeterProcess(const Setup& setup, MeterOptions options);
  MeterProcess(const MeterProcess&) = delete;
  ~MeterProcess() { stop(); }

  // These two throw the cause of a failure, after which the process is gone.
  void await_start(double deadline);
  Sample measure(Point point, double duration, double deadline);

  const Setup& setup() const { return setup_; }
  bool running() const { return pid_ > 0; }
  const std::string& description() const { return description_; }
  double idle_cores() const { return idle_cores_; }

 private:
  [[noreturn]] void become_meter(int channel) const;
  // What follows `keyword` in the next line.
  std::string await_reply(std::string_view keyword, double deadline);
  [[noreturn]] void fail(std::string_view cause);
  // Returns the wait status.
  int stop();

  Setup setup_;
  MeterOptions options_;
  std::optional<Descriptor> channel_;
  pid_t pid_ = 0;
  std::string description_;
  double idle_cores_ = 0;
};

}  // namespace weft::bench
