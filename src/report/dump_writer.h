// Dumps as files.
#pragma once

#include <condition_variable>
#include <memory>
#include <thread>

#include "report/report.h"

namespace weft {

// Writes a file under a name that nothing has yet, and returns its path. It makes the directory if
// need be. If it cannot, it throws and leaves no file.
std::string write_dump(const std::string& directory, const Dump& dump);

// Writes on a thread of its own, since a file system that hangs must not keep the background thread
// from answering the peers. Its first failure draws a warning, and the later ones none.
class DumpWriter {
 public:
  explicit DumpWriter(std::string directory);
  ~DumpWriter();

  // Whether the last dump is dealt with, by now or within `patience`.
  bool ready(Time patience = {}) const;
  // It must be ready.
  void write(Dump dump);

 private:
  const std::string directory_;
  mutable std::mutex mutex_;
  mutable std::condition_variable finished_;
  bool writing_ = false;
  bool warned_ = false;
  std::thread thread_;
};

}  // namespace weft
