#include "report/dump_store.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <functional>

#include "base/status.h"
#include "host/environment.h"
#include "host/files.h"
#include "report/recorder.h"

namespace weft {
namespace {

constexpr size_t most_stored_dumps = 4096;
constexpr size_t most_bytes = 128 << 20;
constexpr Time longest_stay = 7 * 24h;

// Under `sudo`, HOME may be another user's, in which nothing should be made.
bool can_use(const std::string& store) {
  if (exists(store)) return is_own_directory(store) && access(store.c_str(), W_OK | X_OK) == 0;
  std::filesystem::path above = store;
  while (!exists(above) && above.has_relative_path()) above = above.parent_path();
  struct stat status {};
  return stat(above.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
         (status.st_uid == geteuid() || (status.st_mode & S_ISVTX) != 0) &&
         access(above.c_str(), W_OK | X_OK) == 0;
}

struct StoredDump {
  std::string path;
  Time written{};
  size_t size = 0;
};

std::vector<StoredDump> stored_dumps(const std::string& store) {
  std::vector<StoredDump> dumps;
  for (const std::string& name : list_directory(store)) {
    if (!name.starts_with("weft-") || !name.ends_with(".dump")) continue;
    const std::string path = format("{}/{}", store, name);
    struct stat status {};
    if (lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
    dumps.push_back({path, status.st_mtim.tv_sec * 1s + Time(status.st_mtim.tv_nsec),
                     static_cast<size_t>(status.st_size)});
  }
  return dumps;
}

}  // namespace

// The home directory comes first, since a cluster's hosts often share it. TMPDIR will not do: a
// scheduler gives each job its own, and deletes it with the job.
std::vector<std::string> dump_stores() {
  std::vector<std::string> stores;
  if (variable("XDG_STATE_HOME").starts_with('/')) {
    stores.push_back(format("{}/weft/dumps", variable("XDG_STATE_HOME")));
  }
  if (variable("HOME").starts_with('/')) {
    std::string store = format("{}/.local/state/weft/dumps", variable("HOME"));
    if (std::ranges::count(stores, store) == 0) stores.push_back(std::move(store));
  }
  stores.push_back(format("/var/tmp/weft-{}", geteuid()));
  return stores;
}

bool is_dump_store(const std::string& directory) {
  return std::ranges::count(dump_stores(), directory) != 0;
}

std::string choose_dump_store() {
  std::string tried;
  for (const std::string& store : dump_stores()) {
    if (can_use(store)) return store;
    tried += (tried.empty() ? "" : " or ") + printable(store);
  }
  throw Error(Status::system_error, "this user cannot have a directory at {}", tried);
}

bool is_own_directory(const std::string& directory) {
  struct stat status {};
  return lstat(directory.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
         status.st_uid == geteuid();
}

void open_dump_store(const std::string& store) {
  std::filesystem::path made;
  for (const std::filesystem::path& part : std::filesystem::path(store)) {
    made /= part;
    if (!exists(made) && mkdir(made.c_str(), 0700) != 0 && errno != EEXIST) {
      throw std::system_error(errno, std::generic_category());
    }
  }
  if (!is_own_directory(store)) {
    throw Error(Status::system_error, "it is not a directory of this user's own");
  }
  if (chmod(store.c_str(), 0700) != 0) throw std::system_error(errno, std::generic_category());
}

// Every process that writes a dump comes to the same order, so they may all do this at once.
void prune_dump_store(const std::string& store, Time trouble_began) {
  if (!is_own_directory(store)) return;
  std::vector<StoredDump> dumps = stored_dumps(store);
  std::ranges::stable_sort(dumps, std::greater(), &StoredDump::written);
  std::reverse(dumps.begin(), std::ranges::find_if(dumps, [&](const StoredDump& dump) {
                 return dump.written < trouble_began;
               }));
  const Time expired = wall_time() - longest_stay;
  size_t count = 0;
  size_t bytes = 0;
  for (const StoredDump& dump : dumps) {
    if (dump.written < expired || count == most_stored_dumps || bytes + dump.size > most_bytes) {
      unlink(dump.path.c_str());
    } else {
      ++count;
      bytes += dump.size;
    }
  }
}

}  // namespace weft
