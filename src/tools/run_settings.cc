#include "tools/run_settings.h"

#include <algorithm>

#include "base/settings_values.h"
#include "base/status.h"
#include "host/environment.h"
#include "host/files.h"
#include "tools/loaded_plugin.h"
#include "tools/output.h"

namespace weft {
namespace {

// A path is best, because it changes how no other library is found. But NCCL takes a comma for the
// start of a second plugin, and drops a long name.
bool nccl_takes_path(std::string_view library) {
  return library.find(',') == library.npos && library.size() < 255;
}

bool is_our_name(const std::string& plugin) {
  return plugin == "weft" || plugin == "libnccl-net-weft.so" || plugin == "librccl-net-weft.so";
}

bool is_our_network(std::string_view network) {
  return is_one_of(lower_case(network), "libfabric,aws libfabric,ofi,weft");
}

Assignment with_default(const char* name, std::string_view value) {
  return {name, std::string(variable(name).empty() ? value : variable(name))};
}

// The user's directories stay in front.
Assignment search_path_with(const std::string& directory) {
  if (directory.find_first_of(":;") != directory.npos) {
    throw Error(Status::system_error, "LD_LIBRARY_PATH cannot name {}; install Weft elsewhere",
                directory);
  }
  std::string path(variable("LD_LIBRARY_PATH"));
  if (std::ranges::count(fields(path, ":;"), directory) == 0) {
    path += (path.empty() ? "" : ":") + directory;
  }
  return {"LD_LIBRARY_PATH", path};
}

void report_conflict(const char* name) {
  complain(format("{}={} is left as it is, so this Weft may not be used; unset it to use Weft",
                  name, printable(variable(name))));
}

}  // namespace

std::vector<Assignment> run_settings() {
  const std::string library = own_library();
  const size_t slash = library.rfind('/');
  const bool located = slash != library.npos;

  const Assignment plugin =
      with_default("NCCL_NET_PLUGIN", located && nccl_takes_path(library) ? library : "weft");
  // NCCL tries a list in its order.
  const std::string first = plugin.value.substr(0, plugin.value.find(','));
  const bool by_path = first.find('/') != first.npos && resolve_path(first) == library;
  const bool chosen = by_path || is_our_name(first);

  std::vector<Assignment> settings;
  if (chosen) {
    settings.push_back(plugin);
    // NCCL 2.28 forgets a plugin's name when it unloads it, after the last communicator.
    settings.push_back(with_default("NCCL_NET_PLUGIN_REF_COUNT", "1"));
  } else {
    report_conflict("NCCL_NET_PLUGIN");
  }
  if (is_our_name(first) && located) settings.push_back(search_path_with(library.substr(0, slash)));

  // NCCL_NET turns a silent fall back to Socket into an error. It would also shut out another
  // plugin.
  const Assignment network = with_default("NCCL_NET", "Libfabric");
  if (!is_our_network(network.value)) {
    report_conflict("NCCL_NET");
  } else if (chosen) {
    settings.push_back(network);
  }
  return settings;
}

}  // namespace weft
