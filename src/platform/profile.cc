#include "platform/profile.h"

#include <fnmatch.h>

#include <algorithm>
#include <filesystem>

#include "base/settings_values.h"
#include "base/status.h"
#include "host/environment.h"
#include "host/files.h"

namespace weft {
namespace {

constexpr size_t most_entries = 100'000;  // of any kind, in one directory
constexpr size_t most_profiles = 1000;
constexpr size_t most_bytes = 16 << 20;

// Sorted. Throws an Error whose text continues a sentence about the directory.
std::vector<std::string> profile_files(const std::string& directory) {
  namespace fs = std::filesystem;
  std::vector<std::string> files;
  size_t entries = 0;
  size_t bytes = 0;
  std::error_code error;
  for (fs::directory_iterator it(directory, error), end; it != end; it.increment(error)) {
    const std::string name = it->path().filename();
    if (name.ends_with(".profile") && !name.starts_with('.')) {
      files.push_back(format("{}/{}", directory, name));
      std::error_code no_size;
      const size_t size = it->file_size(no_size);
      // A file that is refused for its own size is not read, and must not cost the others.
      if (!no_size && size <= largest_profile) bytes += size;
    }
    if (++entries > most_entries || files.size() > most_profiles || bytes > most_bytes) {
      throw Error(Status::invalid_usage,
                  "is not read: the limit is {} profiles of {} in all, among {} files",
                  most_profiles, size_text(most_bytes), most_entries);
    }
  }
  if (files.empty()) {
    throw Error(Status::invalid_usage, "is not a directory with *.profile files{}",
                error ? ": " + error.message() : "");
  }
  std::ranges::sort(files);
  return files;
}

// All are read, so that a mistake shows on any machine and not only on the one it describes.
std::vector<Profile> user_profiles(const std::string& search_path,
                                   std::vector<std::string>& problems) {
  std::vector<std::string> files;
  for (const std::string& directory : fields(search_path, ":")) {
    try {
      std::ranges::move(profile_files(directory), std::back_inserter(files));
    } catch (const Error& error) {
      problems.push_back(
          format("{}, in WEFT_PROFILE_PATH, {}", printable(directory), error.what()));
    }
  }
  std::vector<Profile> profiles;
  for (const std::string& file : files) {
    try {
      profiles.push_back(read_profile(file));
    } catch (const Error& error) {
      problems.push_back(format("A profile is refused: {}", error.what()));
    }
  }
  return profiles;
}

std::vector<Profile> with_built_in(std::vector<Profile> profiles) {
  for (const auto& [file, text] : built_in_profiles()) {
    profiles.push_back(parse_profile(format("built-in {}", file), text));
  }
  return profiles;
}

void check_fit(const Profile& profile, const Topology& topology) {
  bool any_present = false;
  for (const PciDevice& listed : profile.devices) {
    const PciDevice* real = topology.find(listed.bus_id);
    if (real != nullptr && real->kind != listed.kind) {
      throw Error(Status::invalid_usage, "{} does not fit this machine, where {} is a {}",
                  profile.file, real->bus_id, real->kind == PciDevice::Kind::gpu ? "GPU" : "NIC");
    }
    any_present |= real != nullptr;
  }
  if (!any_present) {
    throw Error(Status::invalid_usage,
                "{} does not fit this machine, which has none of its devices", profile.file);
  }
}

}  // namespace

bool Profile::serves(const Platform& platform) const {
  const std::string machine = lower_case(trimmed(platform.machine));
  const auto matches = [&](const std::string& name) {
    return name == machine || (version > 1 && fnmatch(name.c_str(), machine.c_str(), 0) == 0);
  };
  return (machines.empty() || std::ranges::any_of(machines, matches)) &&
         (providers.empty() || std::ranges::count(providers, platform.provider) != 0) &&
         platform.ranks <= most_ranks;
}

std::vector<Profile> load_profiles(const std::string& search_path,
                                   std::vector<std::string>& problems) {
  return with_built_in(user_profiles(search_path, problems));
}

std::vector<Profile> profiles_after(Profile first) {
  first.machines.clear();
  first.providers.clear();
  return with_built_in({std::move(first)});
}

Defaults defaults_for(const std::vector<Profile>& profiles, const Platform& platform) {
  Defaults defaults;
  for (const Profile& profile : profiles) {
    if (profile.serves(platform)) defaults.insert(profile.defaults.begin(), profile.defaults.end());
  }
  std::erase_if(defaults, [](const auto& entry) { return entry.second.value.empty(); });
  if (another_network_is_named()) {
    std::erase_if(defaults, [](const auto& entry) { return is_nccl_variable(entry.first); });
  }
  return defaults;
}

Tunings tunings_for(const std::vector<Profile>& profiles, const Platform& platform) {
  Tunings tunings;
  for (const Profile& profile : profiles) {
    if (!profile.shape || !profile.serves(platform)) continue;
    tunings.emplace(*profile.shape, CollectiveTuning{profile.file, profile.rules});
  }
  std::erase_if(tunings, [](const auto& entry) { return entry.second.rules.empty(); });
  return tunings;
}

const Profile* tree_profile(const std::vector<Profile>& profiles, const Platform& platform) {
  const auto found = std::ranges::find_if(profiles, [&](const Profile& profile) {
    return !profile.devices.empty() && profile.serves(platform);
  });
  return found == profiles.end() ? nullptr : &*found;
}

void apply_profile(const Profile& profile, Topology& topology) {
  check_fit(profile, topology);
  topology.profile = profile.file;
  topology.pcie_generation = profile.pcie_generation;
  // The absent ones stay in the picture, so that the others keep their numbers.
  for (PciDevice device : profile.devices) {
    device.present = topology.find(device.bus_id) != nullptr;
    device.model = ~0U;
    topology.devices[device.bus_id] = device;
  }
}

}  // namespace weft
