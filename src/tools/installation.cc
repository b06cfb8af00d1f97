#include "tools/installation.h"

#include "base/text.h"
#include "host/files.h"

namespace weft {

std::string own_directory() {
  const std::string program = resolve_path("/proc/self/exe");
  return program.substr(0, program.rfind('/'));
}

std::string own_library() {
  constexpr const char* name = "libnccl-net-weft.so";
  const std::string here = own_directory();
  // The build tree has it in .libs; an installed tree in lib, lib64 or lib/<architecture>.
  std::vector<std::string> places = {here + "/.libs", here, here + "/../lib", here + "/../lib64",
                                     here + "/../.libs"};
  for (const std::string& entry : list_directory(here + "/../lib")) {
    if (entry.find("-linux-") != entry.npos) places.push_back(format("{}/../lib/{}", here, entry));
  }
  for (const std::string& place : places) {
    std::string path = resolve_path(place + '/' + name);
    if (!path.empty()) return path;
  }
  return name;
}

}  // namespace weft
