// Dumps as files.
#pragma once

#include <functional>
#include <memory>
#include <thread>

#include "report/report.h"

namespace weft {

// What the name of each dump from this host has in it.
std::string host_in_dump_names(const std::string& host);

// Writes a file under a name that nothing has yet, and returns its path. It makes the directory if
// need be. If it cannot, it throws and leaves no file. `in_store` is `is_dump_store(directory)`,
// which reads the environment and so is not for every thread.
std::string write_dump(const std::string& directory, const Dump& dump, bool in_store);

// Writes on a thread of its own, since a file system that hangs must not keep the background thread
// from answering the peers. Its first failure draws a warning, and the later ones none.
class DumpWriter {
 public:
  explicit DumpWriter(std::string directory);
  // It leaves a thread that hangs behind, and then keeps the library loaded.
  ~DumpWriter();

  // For the library's destructors. Inside dlclose it is too late for that, so writers then wait.
  static void note_unload();

  // Whether the last dump is dealt with, by now or within `patience`.
  bool ready(Time patience = {}) const;
  // For these two it must be ready.
  void write(Dump dump);
  // Deletes what this writer has left in the default directory.
  void delete_dumps();

  bool has_dumps_to_delete() const { return has_dumps_to_delete_; }

 private:
  // What the thread uses, since it may outlive the writer.
  struct Desk;

  void start(std::function<void(Desk&)> task);

  const std::shared_ptr<Desk> desk_;
  bool has_dumps_to_delete_ = false;
  std::thread thread_;
};

}  // namespace weft
