// Profiles: a platform's defaults and tuning, and the PCI tree of a virtual machine that hides it.
// docs/tuning.md has the format.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "host/files.h"
#include "platform/defaults.h"
#include "platform/saved_tuning.h"
#include "platform/topology.h"

namespace weft {

// What a profile is chosen by.
struct Platform {
  std::string machine;   // its DMI product name
  std::string provider;  // its family
  size_t ranks = 1;      // in the job
};

struct Profile {
  std::string file;
  size_t version = 0;

  // What it serves. An empty list is anything.
  std::vector<std::string> machines;  // in lower case; from version 2, patterns as the shell's
  std::vector<std::string> providers;
  size_t most_ranks = SIZE_MAX;

  Defaults defaults;
  int pcie_generation = 0;
  std::vector<PciDevice> devices;
  std::optional<CommShape> shape;  // of the communicators that its rules are for
  std::vector<TuningRule> rules;

  bool serves(const Platform& platform) const;
};

inline constexpr size_t largest_profile = 1 << 20;  // in bytes

// Each throws an Error that begins with the file and the line.
Profile parse_profile(const std::string& file, std::string_view text);
Profile read_profile(const std::string& file, Pipes pipes = Pipes::refuse);

struct ProfileText {
  const char* file;
  const char* text;
};

// The files of topology/. The build generates this function.
std::span<const ProfileText> built_in_profiles();

// Those in the directories of `search_path`, then the built-in ones. Each file that is refused adds
// a line to `problems`.
std::vector<Profile> load_profiles(const std::string& search_path,
                                   std::vector<std::string>& problems);
// `first`, for any machine and provider, then the built-in ones.
std::vector<Profile> profiles_after(Profile first);

// Each default comes from the first profile that serves the platform and names it.
Defaults defaults_for(const std::vector<Profile>& profiles, const Platform& platform);
// Each shape's rules come from the first profile that serves the platform and has that shape.
Tunings tunings_for(const std::vector<Profile>& profiles, const Platform& platform);
// The first that serves the platform and has a tree, or null.
const Profile* tree_profile(const std::vector<Profile>& profiles, const Platform& platform);

// Moves the profile's devices to where it says. Throws, and changes nothing, if it does not fit.
void apply_profile(const Profile& profile, Topology& topology);

// Whether this is the made-up bus id of a profile's switch.
bool is_profile_switch(std::string_view bus_id);

}  // namespace weft
