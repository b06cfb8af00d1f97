#include "host/environment.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "base/status.h"

namespace weft {
namespace {

// `entries` and `last` as an environment, in memory that is never given back.
char** lasting_environment(const std::vector<char*>& entries, const std::string& last) {
  const size_t table_size = (entries.size() + 2) * sizeof(char*);
  void* block = mmap(nullptr, table_size + last.size() + 1, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) throw Error(Status::system_error, "mmap failed: {}", errno_text(errno));
  auto** table = static_cast<char**>(block);
  char* text = static_cast<char*>(block) + table_size;
  std::memcpy(text, last.c_str(), last.size() + 1);
  *std::copy(entries.begin(), entries.end(), table) = text;
  return table;
}

}  // namespace

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

long long nccl_number(const char* name, long long when_unset) {
  const std::string text(variable(name));
  errno = 0;
  const long long number = std::strtoll(text.c_str(), nullptr, 0);
  return text.empty() || errno != 0 ? when_unset : number;
}

bool exchange_variable(std::string_view name, std::string_view expected, std::string_view value) {
  const std::string prefix = format("{}=", name);
  const std::atomic_ref<char**> environment(environ);
  // Another copy of the library may be doing the same, and shares no lock with us.
  for (char** old = environment.load();;) {
    std::vector<char*> others;
    std::string_view present;
    for (char** entry = old; entry != nullptr && *entry != nullptr; ++entry) {
      if (std::string_view(*entry).starts_with(prefix)) {
        present = *entry + prefix.size();
      } else {
        others.push_back(*entry);
      }
    }
    if (present != expected) return false;
    char** changed = lasting_environment(others, format("{}{}", prefix, value));
    if (environment.compare_exchange_strong(old, changed)) return true;
  }
}

}  // namespace weft
