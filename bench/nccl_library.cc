#include "nccl_copy.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include <cstdlib>

#include "base/status.h"
#include "system.h"

namespace weft::bench {
namespace {

// The loader knows a library by its inode and its name, so the copy's descriptor stays open.
std::string private_copy(const std::string& path) {
  const Descriptor original(open(path.c_str(), O_RDONLY), "open " + path);
  const std::string name = path.substr(path.rfind('/') + 1);
  const int copy = static_cast<int>(checked(memfd_create(name.c_str(), 0), "make a file"));
  while (checked(sendfile(copy, original.get(), nullptr, 1 << 30), "copy " + path) > 0) {
  }
  return format("/proc/self/fd/{}", copy);
}

void* load(const std::string& path, int mode) {
  void* library = dlopen(path.c_str(), mode | RTLD_LOCAL);
  if (library == nullptr) throw Error(Status::system_error, "cannot load NCCL: {}", dlerror());
  return library;
}

}  // namespace

std::string find_nccl() {
  link_map* map = nullptr;
  dlinfo(load("libnccl.so.2", RTLD_LAZY), RTLD_DI_LINKMAP, &map);
  return map->l_name;
}

std::string version_text(int code) {
  return format("{}.{}.{}", code / 10000, code / 100 % 100, code % 100);
}

NcclCopy::NcclCopy(const MeterOptions& options, unsigned rank)
    : plugin_(options.plugin),
      log_(rank_log(options.log_prefix, rank)),
      library_(load(private_copy(options.nccl), RTLD_NOW)) {
  setenv("NCCL_HOSTID", format("host{}", rank).c_str(), 1);
  setenv("NCCL_NET_PLUGIN", plugin_ == "none" ? "none" : private_copy(plugin_).c_str(), 1);
  setenv("NCCL_DEBUG_FILE", log_.c_str(), 1);
  // A communicator of one rank makes the copy read those now, and keeps the plugin loaded.
  int gpu = 0;
  cudaGetDevice(&gpu);
  ncclComm_t alone = nullptr;
  check(ncclCommInitAll(&alone, 1, &gpu));
}

void* NcclCopy::find(const char* name) const {
  void* function = dlsym(library_, name);
  if (function == nullptr) throw Error(Status::invalid_usage, "this NCCL has no {}", name);
  return function;
}

void NcclCopy::check(ncclResult_t result) const {
  if (result == ncclSuccess) return;
  throw Error(static_cast<Status>(result), "NCCL: {}", ncclGetErrorString(result));
}

std::string NcclCopy::version() const {
  int code = 0;
  check(ncclGetVersion(&code));
  return version_text(code);
}

std::string NcclCopy::verify_transport() const {
  constexpr std::string_view announcement = "Using network ";
  const std::vector<std::string> announced = find_lines(log_, announcement);
  if (announced.empty()) throw Error(Status::internal_error, "{} names no network", log_);
  std::string network = announced.back().substr(announcement.size());
  if (plugin_ == "none" ? network != "Socket" : network == "Socket" || network == "IB") {
    throw Error(Status::invalid_usage, "NCCL used {}, given the plugin {}", network, plugin_);
  }
  const size_t by_collnet = find_lines(log_, "] via COLLNET/Weft/").size();
  if (find_lines(log_, format("] via NET/{}/", network)).size() + by_collnet !=
      find_lines(log_, "] via ").size()) {
    throw Error(Status::invalid_usage, "some connections go around {}", network);
  }
  if (by_collnet > 0) network += " with CollNet";
  for (const std::string& line : find_lines(log_, "class of path, "))
    network += format(" ({})", line);
  return network;
}

}  // namespace weft::bench
