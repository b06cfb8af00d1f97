#include "report/dump_writer.h"

#include <fcntl.h>

#include <atomic>
#include <cctype>
#include <condition_variable>
#include <filesystem>

#include "base/log.h"
#include "host/descriptor.h"
#include "host/thread.h"
#include "report/dump_store.h"
#include "report/text_form.h"

namespace weft {
namespace {

// A failure takes no longer than this to reach every rank.
constexpr Time longest_trouble = 15min;
constexpr Time last_patience = 1s;

enum class Stage { running, exiting, unloading };
constinit std::atomic<Stage> stage = Stage::running;

std::string safe_name(std::string name) {
  for (char& c : name) {
    if (std::isalnum(static_cast<unsigned char>(c)) == 0 && c != '-' && c != '.') c = '_';
  }
  return name;
}

// Like "weft-8812-rank37-node7-4711". Only the text inside the file is ever read.
std::string stem_for(const Identity& who) {
  std::string stem = "weft";
  if (!who.job.empty()) stem += '-' + safe_name(who.job);
  if (who.rank >= 0) stem += format("-rank{}", who.rank);
  return format("{}{}{}", stem, host_in_dump_names(who.host), who.pid);
}

// A network file system may report a full disk no sooner than at `close`.
bool write_and_close(int file, std::string_view text) {
  ssize_t written = 0;
  while (!text.empty() &&
         (written = TEMP_FAILURE_RETRY(write(file, text.data(), text.size()))) > 0) {
    text.remove_prefix(written);
  }
  const int error = errno;
  if (close(file) != 0) return false;
  errno = error;
  return text.empty();
}

// Throws a std::system_error, and leaves no file.
std::string write_new_file(const std::string& stem, std::string_view text, mode_t mode) {
  for (unsigned number = 1;; ++number) {
    std::string path = format("{}-{}.dump", stem, number);
    const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (file < 0 && errno == EEXIST) continue;
    if (file >= 0 && write_and_close(file, text)) return path;
    const int error = errno;
    if (file >= 0) unlink(path.c_str());
    throw std::system_error(error, std::generic_category());
  }
}

}  // namespace

std::string host_in_dump_names(const std::string& host) { return format("-{}-", safe_name(host)); }

std::string write_dump(const std::string& directory, const Dump& dump, bool in_store) {
  const std::string action = "write a dump in " + printable(directory);
  try {
    if (in_store) {
      open_dump_store(directory);
    } else {
      std::filesystem::create_directories(directory);
    }
    return write_new_file(format("{}/{}", directory, stem_for(dump.now.who)), dump_text(dump),
                          in_store ? 0600 : 0666);
  } catch (const std::system_error& error) {
    errno = error.code().value();
    if (errno != EROFS && errno != EACCES) throw_errno(action);
    throw Error(Status::system_error, "Cannot {}: it is read-only{} ({})", action,
                errno == EACCES ? " for this user" : "", error.code().message());
  } catch (const Error& error) {
    throw Error(error.status(), "Cannot {}: {}", action, error.what());
  }
}

struct DumpWriter::Desk {
  explicit Desk(std::string path) : directory(std::move(path)) {}

  const std::string directory;
  const bool in_store = is_dump_store(directory);
  const Time started = wall_time();
  std::vector<std::string> stored;
  bool warned = false;
  std::mutex mutex;  // guards `writing`
  std::condition_variable finished;
  bool writing = false;
};

DumpWriter::DumpWriter(std::string directory)
    : desk_(std::make_shared<Desk>(std::move(directory))) {
  // At exit this runs before the library's destructors, and at dlclose after them.
  static const struct ExitHandler {
    ~ExitHandler() { stage = Stage::exiting; }
  } handler;
}

DumpWriter::~DumpWriter() {
  if (!thread_.joinable()) return;
  if (stage == Stage::unloading || ready(last_patience)) {
    thread_.join();
    return;
  }
  if (stage == Stage::running) pin_library_at(&stage);
  thread_.detach();
}

void DumpWriter::note_unload() {
  if (stage == Stage::running) stage = Stage::unloading;
}

bool DumpWriter::ready(Time patience) const {
  std::unique_lock lock(desk_->mutex);
  return desk_->finished.wait_for(lock, patience, [this] { return !desk_->writing; });
}

void DumpWriter::write(Dump dump) {
  start([dump = std::move(dump)](Desk& desk) {
    std::string path = write_dump(desk.directory, dump, desk.in_store);
    log::info("Wrote {} ({})", printable(path), name_of(dump.reason));
    if (!desk.in_store) return;
    desk.stored.push_back(std::move(path));
    prune_dump_store(desk.directory, std::max(desk.started, dump.now.taken - longest_trouble));
  });
  has_dumps_to_delete_ = desk_->in_store;
}

void DumpWriter::delete_dumps() {
  start([](Desk& desk) {
    for (const std::string& path : std::exchange(desk.stored, {})) unlink(path.c_str());
  });
  has_dumps_to_delete_ = false;
}

void DumpWriter::start(std::function<void(Desk&)> task) {
  if (thread_.joinable()) thread_.join();
  const std::lock_guard starting(desk_->mutex);
  thread_ = start_thread("weft-dump", [desk = desk_, task = std::move(task)] {
    try {
      task(*desk);
    } catch (const std::exception& error) {
      if (!std::exchange(desk->warned, true)) log::warn("{} (WEFT_DUMP_DIR)", error.what());
    }
    const std::lock_guard lock(desk->mutex);
    desk->writing = false;
    desk->finished.notify_all();
  });
  desk_->writing = true;
}

}  // namespace weft
