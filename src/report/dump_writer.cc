#include "report/dump_writer.h"

#include <fcntl.h>

#include <cctype>
#include <filesystem>

#include "base/log.h"
#include "host/descriptor.h"
#include "host/thread.h"
#include "report/text_form.h"

namespace weft {
namespace {

// Like "weft-8812-rank37-node7-4711". Only the text inside the file is ever read.
std::string stem_for(const Identity& who) {
  std::string stem = "weft-";
  if (!who.job.empty()) stem += who.job + '-';
  if (who.rank >= 0) stem += format("rank{}-", who.rank);
  stem += format("{}-{}", who.host, who.pid);
  for (char& c : stem) {
    if (std::isalnum(static_cast<unsigned char>(c)) == 0 && c != '-' && c != '.') c = '_';
  }
  return stem;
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

}  // namespace

std::string write_dump(const std::string& directory, const Dump& dump) {
  const std::string text = dump_text(dump);
  std::error_code ignored;  // `open` then says what is wrong
  std::filesystem::create_directories(directory, ignored);
  const std::string action = "write a dump in " + printable(directory);
  for (unsigned number = 1;; ++number) {
    std::string path = format("{}/{}-{}.dump", directory, stem_for(dump.now.who), number);
    const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file < 0 && errno == EEXIST) continue;
    if (file < 0) throw_errno(action);
    if (write_and_close(file, text)) return path;
    const int error = errno;
    unlink(path.c_str());
    errno = error;
    throw_errno(action);
  }
}

DumpWriter::DumpWriter(std::string directory) : directory_(std::move(directory)) {}

DumpWriter::~DumpWriter() {
  if (thread_.joinable()) thread_.join();
}

bool DumpWriter::ready(Time patience) const {
  std::unique_lock lock(mutex_);
  return finished_.wait_for(lock, patience, [this] { return !writing_; });
}

void DumpWriter::write(Dump dump) {
  if (thread_.joinable()) thread_.join();
  const std::lock_guard starting(mutex_);
  thread_ = start_thread("weft-dump", [this, dump = std::move(dump)] {
    try {
      log::info("Wrote {} ({})", printable(write_dump(directory_, dump)), name_of(dump.reason));
    } catch (const std::exception& error) {
      if (!std::exchange(warned_, true)) log::warn("{} (WEFT_DUMP_DIR)", error.what());
    }
    const std::lock_guard lock(mutex_);
    writing_ = false;
    finished_.notify_all();
  });
  writing_ = true;
}

}  // namespace weft
