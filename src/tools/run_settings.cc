#include "tools/run_settings.h"

#include <algorithm>

#include "base/settings_table.h"
#include "base/settings_values.h"
#include "base/status.h"
#include "fabric/fallback.h"
#include "fabric/variables.h"
#include "host/environment.h"
#include "host/files.h"
#include "report/dump_store.h"
#include "tools/installation.h"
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

void report_conflict(const char* name, const char* remedy) {
  complain(format("{}={} is left as it is, so this Weft may not be used; {} to use Weft", name,
                  printable(variable(name)), remedy));
}

// A list that begins with '^' only leaves providers out.
bool provider_is_named() {
  return !variable("FI_PROVIDER").empty() && !variable("FI_PROVIDER").starts_with('^');
}

// Decides by the rule by which the library steps aside, and says so in one line. A host whose ports
// are down is the likeliest to decide unlike the others of its job, so that gets a line too.
bool stays_on_nccl_transport() {
  if (!variable("NCCL_NET").empty() || !variable("NCCL_NET_PLUGIN").empty() ||
      provider_is_named()) {
    return false;
  }
  const std::vector<Card> cards = fabric_cards();
  if (const std::string reason = reason_to_step_aside(cards, {.provider = "verbs"});
      !reason.empty()) {
    complain("the job stays on NCCL_NET=IB: " + reason);
    return true;
  }
  const std::vector<std::string> inactive = inactive_verbs_cards();
  if (cards.empty() && !inactive.empty() && nccl_number("NCCL_IB_DISABLE") == 0) {
    complain(
        format("{} has no active port, so this host uses Weft and cannot join hosts that stay on "
               "NCCL_NET=IB; bring the port up, or set NCCL_NET=Libfabric on every host",
               printable(inactive.front())));
  }
  return false;
}

// `off`, and a value that the library will warn about, are the user's own too.
void add_dump_directory(std::vector<Assignment>& settings) {
  for (const std::string& store : dump_stores()) prune_dump_store(store);
  if (!bare_value(variable("WEFT_DUMP_DIR")).empty()) return;
  try {
    settings.push_back({"WEFT_DUMP_DIR", choose_dump_store()});
  } catch (const Error& error) {
    complain(format("a failure will leave no dump, because {}; set WEFT_DUMP_DIR", error.what()));
  }
}

// The library would set these too late: MPI may start libfabric first, and NCCL reads its variable
// before it loads a plugin.
void add_for_tcp(std::vector<Assignment>& settings) {
  for (const char* name : tcp_staging_variables) settings.push_back(with_default(name, "0"));
  // Only Weft's own tuner keeps large operations off CollNet, so a job with another goes without.
  if (survey_settings().settings.collnet != Choice::off && variable("NCCL_TUNER_PLUGIN").empty()) {
    settings.push_back(with_default("NCCL_COLLNET_ENABLE", "1"));
  }
}

std::vector<Assignment> weft_settings() {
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
    report_conflict("NCCL_NET_PLUGIN", "unset it");
  }
  if (is_our_name(first) && located) settings.push_back(search_path_with(library.substr(0, slash)));

  // NCCL_NET turns a silent fall back to Socket into an error. It would also shut out another
  // plugin.
  const Assignment network = with_default("NCCL_NET", "Libfabric");
  if (another_network_is_named()) {
    report_conflict("NCCL_NET", "set it to Libfabric");
  } else if (chosen) {
    settings.push_back(network);
    if (likely_provider(fabric_cards()) == "tcp") add_for_tcp(settings);
  }
  add_dump_directory(settings);
  return settings;
}

}  // namespace

std::vector<Assignment> run_settings() {
  // With its network named, NCCL fails on a host where that does not start. It would otherwise
  // fall back to Socket there alone.
  std::vector<Assignment> settings =
      stays_on_nccl_transport() ? std::vector<Assignment>{{"NCCL_NET", "IB"}} : weft_settings();
  // NCCL prints no warning without it, and so would never name a dead peer.
  if (variable("NCCL_DEBUG").empty()) settings.push_back({"NCCL_DEBUG", "WARN"});
  return settings;
}

}  // namespace weft
