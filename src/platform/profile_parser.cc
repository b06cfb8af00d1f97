#include <algorithm>

#include "base/settings_values.h"
#include "base/status.h"
#include "host/files.h"
#include "host/sysfs.h"
#include "platform/pasted_text.h"
#include "platform/profile.h"
#include "platform/tunables.h"

namespace weft {
namespace {

constexpr size_t newest_version = 3;
constexpr size_t most_rules = 256;
constexpr size_t most_devices = 4096;
constexpr std::string_view switch_domain = "fffe:";  // no real machine has it
constexpr std::string_view blanks = " \t";
constexpr std::string_view known_providers =
    "cxi, efa, lnx, opx, psm2, psm3, shm, sm2, sockets, tcp, ucx, udp, verbs";

std::string upper_case(std::string_view text) {
  std::string result(text);
  for (char& c : result) {
    if (c >= 'a' && c <= 'z') c -= 'a' - 'A';
  }
  return result;
}

class Parser {
 public:
  explicit Parser(const std::string& file) { profile_.file = file; }

  Profile parse(std::string_view pasted) {
    if (pasted.find('\0') != pasted.npos) fail("this is not UTF-8 text; save the file as UTF-8");
    std::string text = plain_text(pasted);
    const char line_end = text.find('\n') != text.npos ? '\n' : '\r';
    if (text.ends_with(line_end)) text.pop_back();
    for (const std::string_view line : split(text, line_end)) {
      ++line_;
      statement_ = trimmed(line.substr(0, line.find('#')));
      const size_t gap = std::min(statement_.find_first_of(blanks), statement_.size());
      if (gap > 0) read(lower_case(statement_.substr(0, gap)), trimmed(statement_.substr(gap)));
    }
    statement_ = {};
    check_whole();
    return profile_;
  }

 private:
  void read(const std::string& keyword, std::string_view rest) {
    if (profile_.version == 0) return read_version(keyword, rest);
    if (keyword == "machine") return read_machine(rest);
    if (keyword == "pcie") return read_generation(rest);
    if (keyword == "numa") return read_node(rest);
    if (keyword == "switch") return read_switch(rest);
    if (keyword == "gpu") return read_devices(PciDevice::Kind::gpu, rest);
    if (keyword == "nic") return read_devices(PciDevice::Kind::nic, rest);
    if (keyword == "shape" || keyword == "tune") return read_tuning(keyword, rest);
    if (profile_.version == 1) {
      fail(
          format("'{}' is not one of machine, pcie, numa, switch, gpu and nic; any other needs "
                 "'weft-profile 2'",
                 keyword));
    }
    if (keyword == "provider") return read_provider(rest);
    if (keyword == "max-ranks") return read_most_ranks(rest);
    if (keyword == "set") return read_assignment(rest);
    if (keyword == "unset") return read_unset(rest);
    if (is_nic_property(keyword)) return add(keyword, checked(read_nic_property, keyword, rest));
    if (keyword == "export" || keyword.find('_') != keyword.npos) {
      fail("a variable is written as 'set NAME=value'");
    }
    fail(format(
        "'{}' is not one of machine, provider, max-ranks, set, unset, latency, speed, "
        "rail-order, write-order, distant-nics, pcie, numa, switch, gpu, nic, shape and tune",
        keyword));
  }

  void check_whole() const {
    if (profile_.version == 0) fail("the file has no 'weft-profile 1', 2 or 3 line");
    const bool has_tree = profile_.version == 1 || place_ || profile_.pcie_generation != 0;
    if (has_tree && profile_.machines.empty()) fail("the file has no 'machine' line");
    if (has_tree && profile_.devices.empty()) fail("the file has no 'gpu' or 'nic' line");
    if (profile_.machines.empty() && profile_.providers.empty()) {
      fail("the file has no 'machine' or 'provider' line");
    }
    if (!has_tree && profile_.defaults.empty() && !profile_.shape) fail("the file sets nothing");
  }

  void read_version(const std::string& keyword, std::string_view rest) {
    if (keyword != "weft-profile") fail("a profile begins with 'weft-profile 1', 2 or 3");
    const size_t version = parse_count(rest).value_or(0);
    if (version < 1 || version > newest_version) {
      fail(format("the format is version '{}', and this Weft reads 1 to {}", rest, newest_version));
    }
    profile_.version = version;
  }

  void read_machine(std::string_view rest) {
    if (rest.empty()) fail("'machine' takes the name in /sys/class/dmi/id/product_name");
    if (profile_.version > 1 && printable(rest) != rest) {
      fail(format("'machine' takes ASCII, with ? for any other byte, not '{}'", rest));
    }
    profile_.machines.push_back(lower_case(rest));
  }

  void read_provider(std::string_view rest) {
    if (!is_one_of(rest, known_providers)) {
      fail(format("'provider' takes one of {}, not '{}'", known_providers, rest));
    }
    profile_.providers.push_back(lower_case(rest));
  }

  void read_most_ranks(std::string_view rest) {
    if (profile_.most_ranks != SIZE_MAX) fail("'max-ranks' is given twice");
    profile_.most_ranks = number("max-ranks", rest, 1, 1 << 24);
  }

  void read_assignment(std::string_view rest) {
    const size_t equals = rest.find('=');
    if (equals == rest.npos || equals == 0) fail("a variable is written as 'set NAME=value'");
    const std::string name = upper_case(trimmed(rest.substr(0, equals)));
    add(name, checked(read_variable, name, trimmed(rest.substr(equals + 1))));
  }

  void read_unset(std::string_view rest) {
    if (is_nic_property(rest)) return add(lower_case(rest), "");
    if (!is_tuning_variable(rest)) {
      fail(format("'unset' takes one name that a profile can set, not '{}'", rest));
    }
    add(upper_case(rest), "");
  }

  void add(const std::string& name, const std::string& value) {
    if (!profile_.defaults.emplace(name, Default{value, profile_.file}).second) {
      fail(format("{} is given twice", name));
    }
  }

  void read_tuning(const std::string& keyword, std::string_view rest) {
    if (profile_.version < 3) fail(format("'{}' needs 'weft-profile 3'", keyword));
    if (keyword == "shape") {
      if (profile_.shape) fail("'shape' is given twice; give each shape a file");
      profile_.shape = checked(CommShape::parse, rest);
      return;
    }
    if (!profile_.shape) fail("a 'shape' line must come first");
    if (profile_.rules.size() == most_rules)
      fail(format("there are more than {} 'tune' lines", most_rules));
    profile_.rules.push_back(checked(TuningRule::parse, rest));
  }

  // Gives a reader's complaint its place in the file.
  template <class Reader, class... Texts>
  std::invoke_result_t<Reader, Texts...> checked(Reader reader, const Texts&... texts) const {
    try {
      return reader(texts...);
    } catch (const Error& error) {
      fail(error.what());
    }
  }

  void read_generation(std::string_view rest) {
    if (profile_.pcie_generation != 0) fail("'pcie' is given twice");
    profile_.pcie_generation = number("pcie", rest, 3, 6);
  }

  void read_node(std::string_view rest) {
    place_ = PciDevice{.numa_node = number("numa", rest, 0, 1023)};
  }

  void read_switch(std::string_view rest) {
    if (!rest.empty()) fail(format("'switch' stands alone, but '{}' follows it", rest));
    if (switches_ > 0xff) fail("there are more than 256 switches");
    place().switches = {format("{}{:02x}:00.0", switch_domain, switches_++)};
  }

  void read_devices(PciDevice::Kind kind, std::string_view rest) {
    const std::vector<std::string> words = fields(rest, " \t,");
    if (words.empty()) fail("a bus id is missing, such as 0000:10:1c.0");
    for (const std::string& word : words) {
      // lspci leaves out domain 0.
      const std::optional<std::string> bus_id =
          parse_bus_id(std::ranges::count(word, ':') == 1 ? "0:" + word : word);
      if (!bus_id) fail(format("'{}' is not a bus id, such as 0000:10:1c.0", word));
      if (std::ranges::count(profile_.devices, *bus_id, &PciDevice::bus_id) != 0) {
        fail(format("{} is listed twice", *bus_id));
      }
      if (profile_.devices.size() == most_devices) {
        fail(format("there are more than {} devices", most_devices));
      }
      PciDevice& device = profile_.devices.emplace_back(place());
      device.kind = kind;
      device.bus_id = *bus_id;
    }
  }

  int number(std::string_view keyword, std::string_view text, size_t least, size_t most) const {
    const std::optional<size_t> value = parse_count(text);
    if (!value || *value < least || *value > most) {
      fail(format("'{}' takes a number from {} to {}, not '{}'", keyword, least, most, text));
    }
    return static_cast<int>(*value);
  }

  PciDevice& place() {
    if (!place_) fail("a 'numa' line must come first");
    return *place_;
  }

  [[noreturn]] void fail(const std::string& cause) const {
    const bool plain =
        std::ranges::all_of(statement_, [](char c) { return c == '\t' || (c >= ' ' && c <= '~'); });
    const char* hint =
        ". The line has a character that is not plain ASCII, and may be invisible: type it again";
    throw Error(Status::invalid_usage, "{}:{}: {:.400}{}", printable(profile_.file),
                std::max(line_, 1), printable(cause), plain ? "" : hint);
  }

  Profile profile_;
  int line_ = 0;
  std::string_view statement_;  // of that line
  unsigned switches_ = 0;
  std::optional<PciDevice> place_;  // of the devices that follow
};

}  // namespace

Profile parse_profile(const std::string& file, std::string_view text) {
  return Parser(file).parse(text);
}

Profile read_profile(const std::string& file, Pipes pipes) {
  std::string text;
  try {
    text = read_input(file, largest_profile, pipes);
  } catch (const Error& error) {
    throw Error(Status::invalid_usage, "{}: {}", printable(file), error.what());
  }
  return parse_profile(file, text);
}

bool is_profile_switch(std::string_view bus_id) { return bus_id.starts_with(switch_domain); }

}  // namespace weft
