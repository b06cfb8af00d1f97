#include "fabric/library.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cstring>

#include "base/log.h"
#include "base/settings_table.h"
#include "base/status.h"
#include "host/files.h"
#include "host/signals.h"

namespace weft {
namespace {

constexpr const char* soname = "libfabric.so.1";
// The copy in Weft's packages. With a name of its own, the loader gives it to nobody else.
constexpr const char* bundled_name = "libfabric-tcp.so.1";
constexpr uint32_t oldest_version = FI_VERSION(1, 17);

enum class Origin { process, setting, loader, vendor, bundled };

const char* origin_text(Origin origin) {
  constexpr const char* texts[] = {"already in the process", "named by WEFT_LIBFABRIC",
                                   "found by the loader", "found in its vendor's directory",
                                   "Weft's own, with TCP only"};
  return texts[static_cast<int>(origin)];
}

struct Candidate {
  Origin origin;
  std::string file;
};

// Empty if none of `places` has it.
std::string find_in(const std::string& directory, std::initializer_list<const char*> places,
                    const char* name) {
  for (const char* place : places) {
    std::string file = format("{}/{}{}", directory, place, name);
    if (!resolve_path(file).empty()) return file;
  }
  return {};
}

std::string find_in_prefix(const std::string& prefix) {
  return find_in(prefix, {"", "lib64/", "lib/"}, soname);
}

// EFA's, and then Cray's from the newest down.
std::vector<std::string> vendor_prefixes() {
  const std::string cray = "/opt/cray/libfabric/";
  std::vector<std::string> versions = list_directory(cray);
  std::ranges::sort(versions, [](const std::string& one, const std::string& other) {
    return strverscmp(one.c_str(), other.c_str()) > 0;
  });
  std::vector<std::string> prefixes = {"/opt/amazon/efa"};
  for (const std::string& version : versions) prefixes.push_back(cray + version);
  return prefixes;
}

const char* file_holding(const void* address) {
  Dl_info place{};
  link_map* object = nullptr;
  dladdr1(address, &place, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP);
  return *object->l_name != '\0' ? object->l_name : "/proc/self/exe";
}

// This code is in the plugin, in lib/, and in the `weft` command, in bin/.
std::string find_bundled() {
  const std::string self = resolve_path(file_holding(&oldest_version));
  return find_in(self.substr(0, self.rfind('/')), {"weft/", "../lib/weft/", "../lib64/weft/"},
                 bundled_name);
}

// Best first.
std::vector<Candidate> candidates(const std::string& named) {
  std::vector<Candidate> list;
  const auto add = [&](Origin origin, const std::string& file) {
    if (!file.empty()) list.push_back({origin, file});
  };
  if (dlopen(soname, RTLD_NOW | RTLD_NOLOAD) != nullptr) {
    // A second copy would call into this one, unless it is ours, which is bound to itself.
    add(Origin::process, soname);
  } else if (!named.empty()) {
    return {{Origin::setting, named}};
  } else {
    add(Origin::loader, soname);
    for (const std::string& prefix : vendor_prefixes()) add(Origin::vendor, find_in_prefix(prefix));
  }
  add(Origin::bundled, find_bundled());
  return list;
}

// Throws the reason why this one will not do.
Libfabric open(const Candidate& candidate) {
  const SignalGuard signals;
  const bool was_there = dlopen(candidate.file.c_str(), RTLD_NOW | RTLD_NOLOAD) != nullptr;
  void* library = dlopen(candidate.file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw Error(Status::system_error, "{}", dlerror());

  // As if we were linked against it, a program or a preloaded library may replace its functions.
  const bool replaceable = candidate.origin != Origin::bundled;
  const auto find = [&]<class Function>(Function*& function, const char* name) {
    void* address = replaceable ? dlsym(RTLD_DEFAULT, name) : nullptr;
    if (address == nullptr) address = dlsym(library, name);
    if (address == nullptr) throw Error(Status::system_error, "{} has no {}", candidate.file, name);
    function = reinterpret_cast<Function*>(address);
  };
  try {
    Libfabric found{.came_first = was_there};
    find(found.version, "fi_version");
    find(found.getinfo, "fi_getinfo");
    find(found.dupinfo, "fi_dupinfo");
    find(found.freeinfo, "fi_freeinfo");
    find(found.fabric, "fi_fabric");
    find(found.strerror, "fi_strerror");
    found.file = file_holding(reinterpret_cast<void*>(found.strerror));
    const uint32_t version = found.version();
    if (version >= oldest_version) return found;
    throw Error(Status::system_error, "{} is version {}.{}", found.file, FI_MAJOR(version),
                FI_MINOR(version));
  } catch (const Error&) {
    dlclose(library);
    throw;
  }
}

// WEFT_LIBFABRIC is the library itself, its directory or its prefix.
std::string named_file() {
  const std::string named = survey_settings().settings.libfabric;
  const std::string inside = named.empty() ? "" : find_in_prefix(named);
  return inside.empty() ? named : inside;
}

Libfabric load() {
  const std::string named = named_file();
  std::string failures;
  for (const Candidate& candidate : candidates(named)) {
    try {
      const Libfabric found = open(candidate);
      const std::string file = resolve_path(found.file);
      if (!failures.empty()) log::warn("Using {} for want of a better libfabric{}", file, failures);
      if (candidate.origin != Origin::setting && !named.empty() && resolve_path(named) != file) {
        log::warn("WEFT_LIBFABRIC is not followed: the process had already loaded a libfabric");
      }
      log::info("Loaded libfabric from {}: {}", file, origin_text(candidate.origin));
      return found;
    } catch (const Error& error) {
      // The loader gives the bare name only when it has found no such file.
      const std::string_view reason = error.what();
      if (candidate.origin == Origin::loader && reason.starts_with(format("{}: ", soname)))
        continue;
      failures += format(". One that is {} will not do: {}", origin_text(candidate.origin), reason);
    }
  }
  throw Error(Status::system_error,
              "No usable libfabric was found{}. Install libfabric 1.17 or later, or set "
              "WEFT_LIBFABRIC to where it is. Weft's wheel and binary tarball carry one for TCP",
              failures);
}

}  // namespace

const Libfabric& libfabric() {
  static const Libfabric loaded = load();
  return loaded;
}

}  // namespace weft

// They are weak so that a program that is linked with this code may define its own.
extern "C" {

[[gnu::weak]] uint32_t fi_version() { return weft::libfabric().version(); }

[[gnu::weak]] int fi_getinfo(uint32_t version, const char* node, const char* service,
                             uint64_t flags, const fi_info* hints, fi_info** info) {
  return weft::libfabric().getinfo(version, node, service, flags, hints, info);
}

[[gnu::weak]] fi_info* fi_dupinfo(const fi_info* info) { return weft::libfabric().dupinfo(info); }

[[gnu::weak]] void fi_freeinfo(fi_info* info) { weft::libfabric().freeinfo(info); }

[[gnu::weak]] int fi_fabric(fi_fabric_attr* attr, fid_fabric** fabric, void* context) {
  return weft::libfabric().fabric(attr, fabric, context);
}

[[gnu::weak]] const char* fi_strerror(int errnum) { return weft::libfabric().strerror(errnum); }

}  // extern "C"
