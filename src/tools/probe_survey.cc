#include "tools/probe_survey.h"

#include "base/status.h"
#include "fabric/fallback.h"
#include "host/limits.h"

namespace weft {
namespace {

// One GPU at a time, so that each context has gone before the next is made.
std::vector<ProbedPair> check_pairs(const Settings& settings, const Inventory& inventory) {
  std::vector<std::optional<Gpu>> gpus(inventory.gpus.begin(), inventory.gpus.end());
  if (gpus.empty()) gpus.emplace_back();
  std::vector<ProbedPair> pairs;
  for (const std::optional<Gpu>& gpu : gpus) {
    GpuDirectCheck check(settings, gpu);
    const auto ordinal = gpu ? std::optional(gpu->ordinal) : std::nullopt;
    for (const DevicePlan& device : inventory.devices) {
      for (const Nic& nic : device.rails) {
        pairs.push_back({nic.name, ordinal, check.run(*inventory.trials.at(nic.name))});
      }
    }
  }
  return pairs;
}

HostCheck check_limit(const char* name, Resource resource, uint64_t enough, uint64_t unit,
                      const char* unit_name) {
  const std::optional<uint64_t> limit = limit_of(resource);
  if (!limit) return {name, true, "unlimited"};
  if (*limit >= enough) return {name, true, format("{}{}", *limit / unit, unit_name)};
  return {name, false, describe_limit(resource)};
}

void check_host(Probe& probe) {
  const Nic* nic = probe.inventory.devices.empty() ? nullptr : &probe.inventory.first_nic();
  const bool rdma = nic != nullptr && nic->rdma;
  // NCCL registers about 10 MiB at each end of a connection, and sockets pin nothing.
  const uint64_t enough_locked = rdma ? 1 << 30 : 0;
  std::vector<HostCheck>& checks = probe.checks;
  checks = {check_limit("locked memory", Resource::locked_memory, enough_locked, 1024, " KiB"),
            check_limit("open files", Resource::descriptors, 4096, 1, "")};

  const std::vector<Card> cards = fabric_cards();
  const std::string aside = nic != nullptr ? reason_to_step_aside(cards, *nic) : "";
  if (!aside.empty()) {
    checks.push_back({"fabric NICs", true, "Weft steps aside: " + aside});
  } else if (rdma || cards.empty()) {
    checks.push_back({"fabric NICs", true, rdma ? "in use" : "this host has none"});
  } else {
    for (const std::string& sentence : explain_unused(cards, probe.settings)) {
      checks.push_back({"fabric NICs", false, sentence});
    }
  }
  for (const std::string& problem : probe.inventory.problems) {
    checks.push_back({"topology", false, problem});
  }
}

// A job may land on any GPU, so a health check wants every pair to work.
std::string unmet_requirement(const Probe& probe) {
  std::string lack = shortfall(probe.settings.require, probe.inventory);
  if (!lack.empty() || probe.settings.require != Requirement::gdr) return lack;
  for (const auto& [nic, gpu, report] : probe.pairs) {
    if (const Finding* failure = report.failure()) {
      return format("{} has no GPUDirect with GPU {}: {}", nic, gpu.value_or(0), failure->text());
    }
  }
  return {};
}

}  // namespace

Probe run_probe(const Settings& settings) {
  Probe probe{.settings = settings};
  try {
    probe.inventory = take_inventory(settings, {.always = true});
    check_gpudirect(settings, probe.inventory);
    probe.pairs = check_pairs(settings, probe.inventory);
    const std::string lack = unmet_requirement(probe);
    if (!lack.empty()) probe.failure = "the requirement is not met: " + lack;
  } catch (const Error& error) {
    probe.failure = error.what();
  }
  check_host(probe);
  return probe;
}

}  // namespace weft
