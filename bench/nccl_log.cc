#include "nccl_log.h"

#include <algorithm>
#include <cstdlib>

#include "base/settings_values.h"
#include "base/status.h"
#include "system.h"

namespace weft::bench {
namespace {

constexpr const char* failed_over = "a rail went down and failover ran";

// What follows `start` in the last line that has it, up to any of `ends`.
std::string text_after(const std::string& log, std::string_view start, const char* ends = "") {
  const std::vector<std::string> lines = find_lines(log, start);
  if (lines.empty()) return "";
  const std::string rest = lines.back().substr(start.size());
  return printable(rest.substr(0, rest.find_first_of(ends)));
}

bool mentions(const std::string& log, std::string_view part) {
  return !find_lines(log, part).empty();
}

std::string network_of(const std::string& log) { return text_after(log, "Using network "); }

bool is_built_in(const std::string& network) { return network == "Socket" || network == "IB"; }

}  // namespace

std::string rank_log(const std::string& log_prefix, unsigned rank) {
  return format("{}.rank{}.log", log_prefix, rank);
}

void direct_log(const std::string& log) {
  setenv("NCCL_DEBUG", "INFO", 1);
  setenv("NCCL_DEBUG_SUBSYS", "INIT,NET", 1);
  setenv("NCCL_DEBUG_FILE", log.c_str(), 1);
}

std::string verify_network(const std::string& log, const MeterOptions& options) {
  std::string network = network_of(log);
  if (network.empty()) throw Error(Status::internal_error, "NCCL names no network in {}", log);
  if (!options.network.empty() && network != options.network) {
    throw Error(Status::invalid_usage, "NCCL used {}, and not {}", network, options.network);
  }
  if (!options.plugin.empty() && is_built_in(network)) {
    throw Error(Status::invalid_usage, "NCCL used {}, given the plugin {}", network,
                options.plugin);
  }
  if (mentions(log, "] via COLLNET/")) network += " with CollNet";
  const std::string path_class = text_after(log, "class of path, ");
  return path_class.empty() ? network : format("{} (class of path, {})", network, path_class);
}

bool goes_around_network(const std::string& log) {
  return find_lines(log, "] via NET/").size() + find_lines(log, "] via COLLNET/").size() !=
         find_lines(log, "] via ").size();
}

std::vector<std::string> paths_in(const std::string& log) {
  std::vector<std::string> phrases;
  const auto add = [&](const char* name, std::string_view start) {
    const std::string word = text_after(log, start, ", ");
    if (!word.empty()) phrases.push_back(format("{} {}", name, word));
  };
  // A plugin may start, and then leave the job to NCCL's own transport.
  if (const std::string network = network_of(log); !network.empty() && !is_built_in(network)) {
    add("Weft", "Initializing Weft ");
    add("aws-ofi-nccl", "Initializing aws-ofi-nccl ");
    add("libfabric", "Using Libfabric version ");
    add("provider", "Selected provider is ");
    if (mentions(log, "Encrypting all traffic")) phrases.emplace_back("encrypted");
    if (mentions(log, "Following the tuning in ")) phrases.emplace_back("tuned");
    if (mentions(log, " is down: ")) phrases.emplace_back(failed_over);
  }
  for (const std::string& connection : find_lines(log, "] via NET/")) {
    const char* phrase =
        connection.find("/GDRDMA") != connection.npos ? "GPUDirect on" : "GPUDirect off";
    if (std::ranges::count(phrases, phrase) == 0) phrases.emplace_back(phrase);
  }
  return phrases;
}

std::string paths_text(const std::vector<std::string>& phrases) {
  std::string text = joined(distinct(phrases), ", ");
  if (is_weft(text) && std::ranges::count(phrases, failed_over) == 0) text += ", no failover";
  return text;
}

bool is_weft(const std::string& paths) { return paths.starts_with("Weft "); }

bool is_tuned(const std::string& paths) { return is_one_of("tuned", paths); }

std::string provider_in(const std::string& paths) {
  constexpr std::string_view start = "provider ";
  for (const std::string_view phrase : split(paths, ',')) {
    if (phrase.starts_with(start)) return std::string(phrase.substr(start.size()));
  }
  return "";
}

}  // namespace weft::bench
