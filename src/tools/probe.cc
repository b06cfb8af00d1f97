// `weft probe`: the devices, and each step on the way to GPUDirect.
#include <algorithm>

#include "base/log.h"
#include "base/settings_values.h"
#include "base/status.h"
#include "tools/command.h"
#include "tools/json.h"
#include "tools/output.h"
#include "tools/probe_survey.h"

namespace weft {
namespace {

struct ProbeOptions {
  bool json = false;
  std::optional<Requirement> require;
};

Requirement parse_requirement(const std::string& text) {
  const std::string word = lower_case(trimmed(text));
  if (word == "gdr") return Requirement::gdr;
  if (word == "rdma") return Requirement::rdma;
  if (word == "none") return Requirement::none;
  throw Error(Status::invalid_argument, "--require takes gdr, rdma or none, not '{}'",
              printable(text));
}

std::string libfabric_version() {
  try {
    return format("{}.{}", FI_MAJOR(fi_version()), FI_MINOR(fi_version()));
  } catch (const Error&) {
    return "none";  // the probe's failure says why
  }
}

const char* outcome_text(Finding::Outcome outcome) {
  if (outcome == Finding::Outcome::not_reached) return "-";
  return outcome == Finding::Outcome::passed ? "pass" : "FAIL";
}

void print_devices(const Probe& probe) {
  std::vector<Row> rows = {{"DEVICE", "NAME", "PROVIDER", "SPEED", "GPUDIRECT", "PCI PATH"}};
  for (const DevicePlan& device : probe.inventory.devices) {
    const Nic& nic = device.rails.front();
    const bool guessed = nic.place.megabits_per_second == 0 && !probe.settings.speed;
    rows.push_back({format("{}", rows.size() - 1), device.name(), nic.provider,
                    format("{:g} Gbit/s{}", device.megabits_per_second(probe.settings) / 1e3,
                           guessed ? " (assumed)" : ""),
                    device.gpudirect_text(),
                    nic.place.pci_path.empty() ? "-" : nic.place.pci_path});
  }
  print_table(rows);
}

// NICs and GPUs of which every pair fared alike: 32 NICs and 8 GPUs should not take 256 tables.
struct Block {
  std::string nics;
  std::string gpus;
  std::vector<Finding> findings;
};

void merge(std::vector<Block>& blocks, std::string Block::*same, std::string Block::*joined) {
  std::vector<Block> merged;
  for (const Block& block : blocks) {
    const auto match = std::ranges::find_if(merged, [&](const Block& other) {
      return other.*same == block.*same && other.findings == block.findings;
    });
    if (match == merged.end()) {
      merged.push_back(block);
    } else {
      (*match).*joined += ", " + block.*joined;
    }
  }
  blocks = std::move(merged);
}

void print_chains(const Probe& probe) {
  std::vector<Block> blocks;
  blocks.reserve(probe.pairs.size());
  for (const auto& [nic, gpu, report] : probe.pairs) {
    blocks.push_back({nic, gpu ? format("{}", *gpu) : "", report.findings});
  }
  merge(blocks, &Block::nics, &Block::gpus);
  merge(blocks, &Block::gpus, &Block::nics);
  for (const auto& [nics, gpus, findings] : blocks) {
    print("\nGPUDirect on {}{}{}", nics, gpus.empty() ? "" : " with GPU ", gpus);
    std::vector<Row> rows;
    for (const Finding& finding : findings) {
      rows.push_back(
          {"", outcome_text(finding.outcome), std::string(finding.step), finding.detail});
      if (!finding.remedy.empty()) rows.push_back({"", "", "", "remedy: " + finding.remedy});
    }
    print_table(rows);
  }
}

void print_plain(const Probe& probe) {
  if (!probe.inventory.devices.empty()) print_devices(probe);
  print_chains(probe);
  print("\nThis host, with libfabric {}", libfabric_version());
  std::vector<Row> rows;
  rows.reserve(probe.checks.size());
  for (const auto& [name, passed, detail] : probe.checks) {
    rows.push_back({"", passed ? "pass" : "WARN", name, detail});
  }
  print_table(rows);
}

Json device_json(const DevicePlan& device, const Settings& settings) {
  const Nic& nic = device.rails.front();
  return Json::object({{"name", device.name()},
                       {"provider", nic.provider},
                       {"carrier", uses_write(nic, settings) ? "write" : "tagged"},
                       {"speed_mbps", device.megabits_per_second(settings)},
                       {"pci_path", Json::text_or_null(nic.place.pci_path)},
                       {"numa_node", nic.place.numa_node},
                       {"rail_id", device.rail_id},
                       {"nics", Json::array(device.rails, [](const Nic& it) { return it.name; })},
                       {"gpudirect", nic.gpu.direct},
                       {"dmabuf", nic.gpu.dmabuf}});
}

Json step_json(const Finding& finding) {
  const bool reached = finding.outcome != Finding::Outcome::not_reached;
  return Json::object(
      {{"step", finding.step},
       {"passed", reached ? Json(finding.outcome == Finding::Outcome::passed) : Json()},
       {"detail", Json::text_or_null(finding.detail)},
       {"remedy", Json::text_or_null(finding.remedy)}});
}

Json pair_json(const ProbedPair& pair) {
  const Finding* failure = pair.report.failure();
  return Json::object({{"nic", pair.nic},
                       {"gpu", pair.gpu ? Json(*pair.gpu) : Json()},
                       {"failed_step", failure != nullptr ? Json(failure->step) : Json()},
                       {"steps", Json::array(pair.report.findings, step_json)}});
}

void print_json(const Probe& probe) {
  const auto device = [&](const DevicePlan& it) { return device_json(it, probe.settings); };
  const auto gpu = [](const Gpu& it) {
    return Json::object({{"gpu", it.ordinal}, {"name", it.name}, {"bus_id", it.bus_id}});
  };
  const auto check = [](const HostCheck& it) {
    return Json::object({{"check", it.name}, {"passed", it.passed}, {"detail", it.detail}});
  };
  print("{}", Json::object({{"libfabric", libfabric_version()},
                            {"devices", Json::array(probe.inventory.devices, device)},
                            {"gpus", Json::array(probe.inventory.gpus, gpu)},
                            {"pairs", Json::array(probe.pairs, pair_json)},
                            {"host", Json::array(probe.checks, check)},
                            {"failure", Json::text_or_null(probe.failure)}})
                  .text());
}

int probe(const ProbeOptions& options) {
  log::set_logger(log_to_stderr);
  Settings settings = read_settings();
  settings.require = options.require.value_or(settings.require);
  const Probe result = run_probe(settings);
  (options.json ? print_json : print_plain)(result);
  if (result.failure.empty()) return 0;
  complain(result.failure);
  return exit_failure;
}

}  // namespace

Command probe_command() {
  const auto options = std::make_shared<ProbeOptions>();
  const Option require{
      .name = "--require",
      .value = "gdr|rdma|none",
      .help = "Exit 1 unless every NIC has this, with every GPU [WEFT_REQUIRE]",
      .set = [options](const std::string& text) { options->require = parse_requirement(text); }};
  return {.name = "probe",
          .summary = "List the devices, and try each step to GPUDirect for each NIC and GPU",
          .examples = "weft probe\nweft probe --require gdr --json",
          .options = {flag("--json", "Print JSON", options->json), require},
          .run = [options] { return probe(*options); }};
}

}  // namespace weft
