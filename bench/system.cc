#include "system.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <ctime>
#include <fstream>

#include "base/status.h"

namespace weft::bench {
namespace {

double read_clock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
}

}  // namespace

long checked(long result, std::string_view doing) {
  if (result < 0) throw_errno(doing);
  return result;
}

double wall_seconds() { return read_clock(CLOCK_MONOTONIC); }
double cpu_seconds() { return read_clock(CLOCK_PROCESS_CPUTIME_ID); }

std::vector<std::string> find_lines(const std::string& path, std::string_view part) {
  std::vector<std::string> found;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (const size_t at = line.find(part); at != line.npos) found.push_back(line.substr(at));
  }
  return found;
}

void claim_file(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666),
                        "write " + path);
}

void replace_file(const std::string& path, std::string_view text) {
  const std::string draft = format("{}.{}", path, getpid());
  claim_file(draft);
  std::ofstream file(draft);
  file << text;
  file.close();
  if (file && rename(draft.c_str(), path.c_str()) == 0) return;
  const int error = errno;
  unlink(draft.c_str());
  throw Error(Status::system_error, "cannot write {}: {}", path, errno_text(error));
}

std::string joined(const std::vector<std::string>& texts, std::string_view separator) {
  std::string all;
  for (const std::string& text : texts) all.append(separator).append(text);
  return all.erase(0, separator.size());
}

std::vector<std::string> distinct(const std::vector<std::string>& texts) {
  std::vector<std::string> firsts;
  for (const std::string& text : texts) {
    if (std::ranges::count(firsts, text) == 0) firsts.push_back(text);
  }
  return firsts;
}

}  // namespace weft::bench
