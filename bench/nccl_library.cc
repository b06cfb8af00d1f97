#include "nccl_library.h"

#include <dlfcn.h>
#include <link.h>

#include "base/status.h"
#include "child.h"
#include "host/files.h"
#include "tools/installation.h"

namespace weft::bench {
namespace {

constexpr double python_timeout = 20;

struct LibraryNames {
  const char* for_loader;
  const char* in_packages;  // where pip puts PyTorch's copy
};

LibraryNames library_names() {
  if (exists("/dev/kfd") && !exists("/dev/nvidiactl"))
    return {"librccl.so.1", "torch/lib/librccl.so"};
  return {"libnccl.so.2", "nvidia/nccl/lib/libnccl.so.2"};
}

std::vector<std::string> python_path() {
  Child python({"python3", "-c", "import sys; print(*sys.path, sep='\\n')"}, {}, STDOUT_FILENO,
               "/dev/null");
  std::vector<std::string> directories;
  const double deadline = wall_seconds() + python_timeout;
  while (const auto line = python.read_line(deadline)) {
    if (!line->empty()) directories.push_back(*line);
  }
  return directories;
}

}  // namespace

std::string find_nccl() {
  const LibraryNames names = library_names();
  const auto among_packages = [&](const std::string& directory) {
    return resolve_path(format("{}/{}", directory, names.in_packages));
  };
  // The wheel has this program in weft/bin.
  if (auto file = among_packages(own_directory() + "/../.."); !file.empty()) return file;
  if (void* library = dlopen(names.for_loader, RTLD_LAZY | RTLD_LOCAL)) {
    link_map* map = nullptr;
    dlinfo(library, RTLD_DI_LINKMAP, &map);
    return map->l_name;
  }
  const std::string cause = dlerror();
  for (const std::string& directory : python_path()) {
    if (auto file = among_packages(directory); !file.empty()) return file;
  }
  throw Error(Status::system_error, "no NCCL: {}. Activate PyTorch's environment, or give --nccl",
              cause);
}

std::string version_text(int code) {
  return format("{}.{}.{}", code / 10000, code / 100 % 100, code % 100);
}

Nccl::Nccl(const std::string& file) : library_(dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) {}

void* Nccl::find(const char* name) const {
  if (library_ == nullptr) throw Error(Status::system_error, "cannot load NCCL: {}", dlerror());
  void* function = dlsym(library_, name);
  if (function == nullptr) throw Error(Status::invalid_usage, "this NCCL has no {}", name);
  return function;
}

void Nccl::check(int result) const {
  if (result == 0) return;
  const auto error_text = reinterpret_cast<const char* (*)(int)>(find("ncclGetErrorString"));
  throw Error(Status::system_error, "NCCL: {}", error_text(result));
}

std::string Nccl::version() const {
  int code = 0;
  get_version(&code);
  return version_text(code);
}

}  // namespace weft::bench
