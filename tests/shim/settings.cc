#include "settings.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>
#include <cstdlib>

namespace shim {
namespace {

// In the order of Count.
constexpr auto count_names = std::to_array<std::string_view>({
    // clang-format off
    "getinfo", "fabric", "domain", "cq_open", "av_open", "av_insert", "endpoint", "ep_bind",
    "enable", "getname", "eq_open", "passive_ep", "listen", "connect", "accept",
    "mr_reg", "mr_bind", "mr_enable", "send", "recv", "tsend", "trecv",
    "write", "read", "cq_read", "any",
    "fabrics", "domains", "cqs", "eqs", "avs", "endpoints", "listeners", "regions", "addresses",
    "operations",
    "faults", "device_bytes", "device_reads", "dmabufs", "watched_bytes",
    "lasting_keys", "writable_bytes", "traffic_class",
    // clang-format on
});
static_assert(count_names.size() == static_cast<size_t>(Count::traffic_class) + 1);

Relaxed<uintptr_t> watched_start;
Relaxed<size_t> watched_size;

double number_or(const char* name, double otherwise, double least, double most) {
  return variable(name).empty() ? otherwise : number(name, variable(name), least, most);
}

GpuMemory read_gpu_memory() {
  const std::string_view value = variable("SHIM_HMEM");
  if (value.empty() || value == "0") return GpuMemory::none;
  if (value == "peermem") return GpuMemory::peermem;
  if (value == "dmabuf") return GpuMemory::dmabuf;
  if (value == "copies") return GpuMemory::copies;
  if (value == "blocked") return GpuMemory::blocked;
  if (value == "unreadable") return GpuMemory::unreadable;
  require(value == "1", "SHIM_HMEM={} is not 0, 1, peermem, dmabuf, copies, blocked or unreadable",
          value);
  return GpuMemory::full;
}

Machine read_machine() {
  Machine read;
  read.profiles = split(variable("SHIM_PROFILE"), ',');
  read.nics = number_or("SHIM_NICS", 1, 1, 64);
  read.bus_ids = split(variable("SHIM_PCI"), ',');
  read.interfaces = split(variable("SHIM_OVER"), ',');
  if (read.interfaces.empty()) read.interfaces = {"lo"};
  read.broken = variable("SHIM_BROKEN");
  read.no_domain = variable("SHIM_NO_DOMAIN");
  if (const auto parts = split(variable("SHIM_VERSION"), '.'); !parts.empty()) {
    require(parts.size() == 2, "SHIM_VERSION is not of the form X.Y");
    const int major = number("SHIM_VERSION", parts[0], 1, 2);
    const int minor = number("SHIM_VERSION", parts[1], 0, 99);
    read.version = FI_VERSION(major, minor);
  }
  read.in_order = number_or("SHIM_IN_ORDER", 0, 0, 1) != 0;
  read.gpu_memory = read_gpu_memory();
  read.late = std::chrono::milliseconds(static_cast<long>(number_or("SHIM_LATE_MS", 0, 0, 1e9)));
  require(read.gpu_memory == GpuMemory::none || !read.profiles.empty(),
          "SHIM_HMEM needs a SHIM_PROFILE");
  return read;
}

}  // namespace

Relaxed<long>& counter(Count which) {
  static Relaxed<long> counters[count_names.size()];
  return counters[static_cast<size_t>(which)];
}

Count count_named(std::string_view name) {
  const auto* found = std::find(count_names.begin(), count_names.end(), name);
  require(found != count_names.end(), "there is no call or counter named '{}'", name);
  return static_cast<Count>(found - count_names.begin());
}

std::string_view name_of(Count which) { return count_names[static_cast<size_t>(which)]; }

void watch(const void* data, size_t size) {
  watched_start.set(reinterpret_cast<uintptr_t>(data));
  watched_size.set(size);
  counter(Count::watched_bytes).set(0);
}

void count_access(const void* data, size_t size) {
  if (reinterpret_cast<uintptr_t>(data) - watched_start < watched_size)
    counter(Count::watched_bytes).add(size);
}

const Machine& machine() {
  // Never destroyed, as the plugin's threads may outlive main.
  static const Machine* const read = new Machine(read_machine());
  return *read;
}

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

double number(std::string_view name, std::string_view value, double least, double most) {
  double parsed = 0;
  const auto [end, error] = std::from_chars(value.begin(), value.end(), parsed);
  require(error == std::errc() && end == value.end() && parsed >= least && parsed <= most,
          "{}: '{}' is not a number from {} to {}", name, value, least, most);
  return parsed;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  while (!text.empty()) {
    parts.emplace_back(text.substr(0, text.find(separator)));
    text.remove_prefix(std::min(text.size(), parts.back().size() + 1));
  }
  return parts;
}

uint64_t seed() { return number_or("SHIM_SEED", 1, 0, 1e15); }

void abort_with(const std::string& message) {
  const std::string_view given = variable("SHIM_SEED");
  std::fputs(
      weft::format("shim: {} (SHIM_SEED={})\n", message, given.empty() ? "1" : given).c_str(),
      stderr);
  std::abort();
}

}  // namespace shim
