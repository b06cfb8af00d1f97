#include "host/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <memory>

#include "base/clock.h"
#include "base/settings_values.h"
#include "host/descriptor.h"

namespace weft {
namespace {

constexpr std::chrono::seconds pipe_timeout{10};

[[noreturn]] void refuse(const std::string& cause) {
  throw Error(Status::invalid_usage, "{}", cause);
}

class InputFile {
 public:
  InputFile(const std::string& path, Pipes pipes) {
    const int number = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (number < 0) refuse(errno_text(errno));
    file_ = Descriptor(number, "");
    if (fstat(number, &status_) != 0) refuse(errno_text(errno));
    if (is_pipe() && pipes == Pipes::refuse) refuse("it is a pipe, and not a file");
  }

  // A pipe, a device and a file of /proc have size 0.
  size_t stated_size() const { return status_.st_size; }

  std::string read_up_to(size_t size) const {
    const auto deadline = SteadyClock::now() + pipe_timeout;
    std::string text;
    text.reserve(std::min(size, stated_size()));
    std::array<char, 16384> block;
    while (text.size() < size) {
      const ssize_t length =
          read(file_.get(), block.data(), std::min(block.size(), size - text.size()));
      if (length == 0) break;
      if (length > 0) {
        text.append(block.data(), length);
      } else if (errno == EAGAIN) {
        await_writer(deadline);
      } else if (errno != EINTR) {
        refuse(errno_text(errno));
      }
    }
    if (is_pipe() && text.empty()) refuse("it is a pipe, and nothing writes to it");
    return text;
  }

 private:
  bool is_pipe() const { return S_ISFIFO(status_.st_mode); }

  void await_writer(SteadyClock::time_point deadline) const {
    if (!is_pipe()) refuse("it is a device, and not a file");
    if (SteadyClock::now() > deadline) {
      refuse(format("it is a pipe that has not ended within {}", time_text(pipe_timeout)));
    }
    pollfd source{file_.get(), POLLIN, 0};
    poll(&source, 1, 100);
  }

  Descriptor file_;
  struct stat status_ {};
};

}  // namespace

std::string read_input(const std::string& path, size_t limit, Pipes pipes) {
  const InputFile file(path, pipes);
  if (file.stated_size() <= limit) {
    std::string text = file.read_up_to(limit + 1);
    if (text.size() <= limit) return text;
  }
  refuse(format("it is larger than the limit of {}", size_text(limit)));
}

std::string read_input_start(const std::string& path, size_t size) {
  return InputFile(path, Pipes::refuse).read_up_to(size);
}

std::optional<std::string> read_file(const std::string& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  std::string text;
  std::array<char, 4096> block{};
  ssize_t length = 0;
  while ((length = TEMP_FAILURE_RETRY(read(file, block.data(), block.size()))) > 0) {
    text.append(block.data(), length);
  }
  const int error = errno;
  close(file);
  errno = error;
  if (length < 0) return {};
  return text;
}

std::string read_line(const std::string& path) {
  const std::string text = read_file(path).value_or("");
  return text.substr(0, text.find('\n'));
}

std::vector<std::string> list_directory(const std::string& path) {
  std::vector<std::string> names;
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(opendir(path.c_str()), closedir);
  if (!directory) return names;
  while (const dirent* entry = readdir(directory.get())) {
    if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
  }
  std::sort(names.begin(), names.end());
  return names;
}

bool exists(const std::string& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) == 0;
}

std::string resolve_path(const std::string& path) {
  std::array<char, PATH_MAX> resolved{};
  return realpath(path.c_str(), resolved.data()) != nullptr ? resolved.data() : "";
}

std::vector<std::string> fields(std::string_view text, std::string_view separators) {
  std::vector<std::string> pieces;
  size_t end = 0;
  for (size_t start = 0; (start = text.find_first_not_of(separators, end)) != text.npos;) {
    end = text.find_first_of(separators, start);
    pieces.emplace_back(text.substr(start, end - start));
  }
  return pieces;
}

}  // namespace weft
