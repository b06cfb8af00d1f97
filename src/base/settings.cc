// The table of settings. To add one, give it a field in settings.h and a row here, and put the row
// that `weft config --markdown` then prints into docs/settings.md.
#include <sys/stat.h>
#include <unistd.h>

#include <cctype>
#include <cstdlib>

#include "base/settings_filter.h"
#include "base/settings_table.h"
#include "base/settings_values.h"
#include "base/text.h"

namespace weft {
namespace {

using namespace std::chrono_literals;
using std::chrono::microseconds;

// A kind of value: how it is described, parsed and printed.
template <class Value>
struct Kind {
  std::string forms;
  std::function<std::optional<Value>(std::string_view)> parse;
  std::function<std::string(Value)> show;
  bool as_written = false;
};

template <class Value>
Field field(Value Settings::*member, const Kind<Value>& kind) {
  return {kind.forms,
          [member, parse = kind.parse](std::string_view text, Settings& settings) {
            const auto value = parse(text);
            if (value) settings.*member = *value;
            return value.has_value();
          },
          [member, show = kind.show](const Settings& settings) { return show(settings.*member); },
          kind.as_written};
}

// An optional field takes "auto" as well.
template <class Value>
Field field(std::optional<Value> Settings::*member, const Kind<Value>& kind) {
  return {"auto, or " + kind.forms,
          [member, parse = kind.parse](std::string_view text, Settings& settings) {
            const auto value = parse(text);
            if (!value && lower_case(text) != "auto") return false;
            settings.*member = value;
            return true;
          },
          [member, show = kind.show](const Settings& settings) {
            return settings.*member ? show(*(settings.*member)) : "auto";
          }};
}

template <class Value>
Kind<Value> within(Value least, Value most, const Kind<Value>& kind) {
  return {format("{} from {} to {}", kind.forms, kind.show(least), kind.show(most)),
          [least, most, parse = kind.parse](std::string_view text) {
            const auto value = parse(text);
            return value && *value >= least && *value <= most ? value : std::nullopt;
          },
          kind.show};
}

Kind<size_t> count(size_t least, size_t most) {
  return within<size_t>(least, most,
                        {"a number", parse_count, [](size_t n) { return format("{}", n); }});
}

Kind<size_t> size(size_t least, size_t most) {
  return within<size_t>(least, most, {"a size such as 8192 or 8K,", parse_size, size_text});
}

Kind<size_t> speed(size_t least, size_t most) {
  return within<size_t>(
      least, most, {"a speed such as 25000 (Mbit/s), 25Gbit/s or 3GB/s,", parse_speed, speed_text});
}

Kind<microseconds> short_time(microseconds most) {
  const auto parse = [](std::string_view text) { return parse_time(text, 1us); };
  return within(0us, most, {"a time such as 50 (microseconds), 50us or 2ms,", parse, time_text});
}

Kind<microseconds> long_time(microseconds most) {
  const auto parse = [](std::string_view text) {
    return is_one_of(text, "never,inf,infinite,infinity,unlimited") || parse_switch(text) == false
               ? 0us
               : parse_time(text);
  };
  return within(0us, most,
                {"a time such as 5 (seconds), 500ms, 1h30m or 00:30:00,", parse, time_text});
}

Kind<bool> on_or_off() {
  return {"on, yes, true or 1; off, no, false or 0", parse_switch,
          [](bool on) { return on ? "on" : "off"; }};
}

// `words` name the enumerators, in their order.
template <class Enum>
Kind<Enum> one_of(std::string_view words) {
  const auto names = split(words, ',');
  return {format("one of {}", words),
          [names](std::string_view text) -> std::optional<Enum> {
            for (size_t i = 0; i < names.size(); ++i) {
              if (lower_case(text) == names[i]) return static_cast<Enum>(i);
            }
            return std::nullopt;
          },
          [names](Enum value) { return std::string(names.at(static_cast<size_t>(value))); }};
}

Kind<Choice> auto_on_or_off() {
  const Kind<Choice> words = one_of<Choice>("auto, on, off");
  return {"auto; " + on_or_off().forms,
          [parse = words.parse](std::string_view text) {
            const auto on = parse_switch(text);
            return on ? (*on ? Choice::on : Choice::off) : parse(text);
          },
          words.show};
}

Kind<std::pair<uint16_t, uint16_t>> port_range() {
  return {"a range such as 40000-40999", parse_ports,
          [](auto range) { return format("{}-{}", range.first, range.second); }};
}

Kind<PathClass> path_class() {
  return {"a round trip from 10us to 1s with its unit, and perhaps a speed: 1ms or 300us,25Gbit/s",
          parse_path_class, path_class_text};
}

Kind<std::string> nic_list(const char* forms, NicFilter (*filter)(std::string_view)) {
  return {forms,
          [filter](std::string_view text) -> std::optional<std::string> {
            std::string list = without_brackets(text);
            if (!list.empty() && !filter(list).well_formed()) return std::nullopt;
            return list;
          },
          printable};
}

bool names_a_variable(std::string_view path) {
  for (size_t at = path.find('$'); at < path.size() - 1; at = path.find('$', at + 1)) {
    const unsigned char next = path[at + 1];
    if (std::isalpha(next) != 0 || next == '_' || next == '{' || next == '(') return true;
  }
  return false;
}

// Only a shell expands ~ and $NAME. An env file or YAML hands them over as they stand. They are
// refused unless a file really has that name.
std::optional<std::string> expanded(std::string_view text) {
  const std::string path(written_path(text));
  const char* home = std::getenv("HOME");
  const size_t last = path.rfind('$');
  const std::string doubtful = path.substr(0, path.find('/', last == path.npos ? 0 : last));
  const bool in_home = path.starts_with("~/") && home != nullptr;
  const auto placed = [&](const std::string& part) {
    return in_home ? home + part.substr(1) : part;
  };
  const bool unexpanded = names_a_variable(path) || (path.starts_with('~') && !in_home);
  if (unexpanded && access(placed(doubtful).c_str(), F_OK) != 0) return std::nullopt;
  return placed(path);
}

// The loader would wait for ever on a pipe or a terminal.
Kind<std::string> library() {
  return {"a library, its directory or its prefix",
          [](std::string_view text) {
            const std::optional<std::string> path = expanded(text);
            struct stat status {};
            const bool special = path && stat(path->c_str(), &status) == 0 &&
                                 !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
            return special ? std::nullopt : path;
          },
          printable, true};
}

Kind<std::string> file() { return {"a file, with no $NAME left in it", expanded, printable, true}; }

Kind<std::string> directory() {
  return {"a directory, with no $NAME left in it; or off",
          [](std::string_view text) -> std::optional<std::string> {
            const std::string_view word = bare_value(text);
            if (parse_switch(word) == true) return std::nullopt;
            return parse_switch(word) || lower_case(word) == "none" ? "" : expanded(text);
          },
          printable, true};
}

Kind<std::string> directories() {
  return {"directories, with colons between and no $NAME left in them",
          [](std::string_view text) -> std::optional<std::string> {
            // Quotes may be around the whole list, or around each directory.
            const bool each_quoted =
                text.find("\":\"") != text.npos || text.find("':'") != text.npos;
            if (!each_quoted) text = written_path(text);
            std::string all;
            for (size_t start = 0, end = 0; end != text.npos; start = end + 1) {
              end = text.find(':', start);
              const std::optional<std::string> place = expanded(text.substr(start, end - start));
              if (!place) return std::nullopt;
              all += (all.empty() ? "" : ":") + *place;
            }
            return all;
          },
          printable, true};
}

std::string as_it_is(std::string_view value) { return std::string(value); }

std::string negated(std::string_view value) {
  const auto on = parse_switch(value);
  if (!on) return as_it_is(value);
  return *on ? "off" : "on";
}

std::string zero_is_auto(std::string_view value) {
  return parse_size(value) == 0U ? "auto" : as_it_is(value);
}

std::string minus_one_is_zero(std::string_view value) {
  return value == "-1" ? "0" : as_it_is(value);
}

std::string carrier_of_protocol(std::string_view value) {
  if (lower_case(value) == "rdma") return "write";
  return lower_case(value) == "sendrecv" ? "tagged" : as_it_is(value);
}

}  // namespace

std::optional<PathClass> parse_path_class(std::string_view text) {
  const std::vector<std::string_view> parts = split(text, ',');
  if (parts.empty() || parts.size() > 2) return std::nullopt;
  const auto time = parse_time(parts[0], 1us);
  const bool has_unit = time == parse_time(parts[0], 1s);
  const auto speed = parts.size() == 2 ? parse_speed(parts[1]) : PathClass().megabits;
  if (!time || !has_unit || *time < 10us || *time > 1s) return std::nullopt;
  if (!speed || *speed < 1 || *speed > 10'000'000) return std::nullopt;
  return PathClass{*time, *speed};
}

std::string path_class_text(const PathClass& path) {
  std::string text = format("{},{}", time_text(path.round_trip), speed_text(path.megabits));
  std::erase(text, ' ');  // so that it can be pasted into a shell
  return text;
}

std::vector<Setting> setting_table() {
  using S = Settings;
  return {
      {"WEFT_NICS",
       field(&S::nics, nic_list("a list such as eth0,eth1 or ^=mlx5_0:1",
                                [](std::string_view text) { return NicFilter(text); })),
       "The NICs to use, written like NCCL_IB_HCA"},
      {"WEFT_EXCLUDE_INTERFACES",
       field(&S::exclude_interfaces, nic_list("a list such as docker0,virbr0", NicFilter::all_but)),
       "TCP interfaces to leave out, by exact name"},
      {"WEFT_RAILS", field(&S::rails, count(1, 8)), "NICs to a device, whatever the topology says"},
      {"WEFT_REQUIRE", field(&S::require, one_of<Requirement>("none, rdma, gdr")),
       "Fail at start-up rather than run without RDMA, or without GPUDirect"},
      {"WEFT_PROFILE_PATH", field(&S::profile_path, directories()),
       "Where to look for machine profiles before the built-in ones"},
      {"WEFT_LIBFABRIC", field(&S::libfabric, library()),
       "The libfabric to load, unless the process already has one"},
      {"WEFT_STANDBY", field(&S::standby, on_or_off()),
       "Move a device's traffic to another NIC of the host while none of its own reaches a peer"},
      {"WEFT_PORTS", field(&S::ports, port_range()), "The TCP ports on which to listen"},

      {"WEFT_CARRIER", field(&S::carrier, one_of<CarrierChoice>("auto, write, tagged")),
       "How bulk data crosses: as RMA writes or as tagged messages"},
      {"WEFT_CPUS", field(&S::cpus, count(1, 4096)),
       "How many CPUs a rank may count on; auto shares them among the host's processes that use "
       "Weft"},
      {"WEFT_LANES", field(&S::lanes, count(0, 16)), "Worker threads to a TCP device"},
      {"WEFT_SHARDS", field(&S::shards, count(1, 256)),
       "How many communicators can use one device without sharing a lock; auto is one for each of "
       "the rank's CPUs, up to 4"},
      {"WEFT_EAGER_MAX", field(&S::eager_max, size(0, 64 << 10)),
       "The largest message that travels inside a frame. On RDMA a larger one waits for its "
       "receive, and with 0 every message does"},
      {"WEFT_BUFFER_MEMORY", field(&S::buffer_memory, size(0, size_t{16} << 30)),
       "The most memory that a process spends on TCP so that sends need not wait for an answer"},
      {"WEFT_INLINE_MAX", field(&S::inline_max, size(0, 1 << 30)),
       "The largest message that NCCL's own thread writes, rather than a worker; half as large "
       "when it is busy"},
      {"WEFT_STRIPE_MIN", field(&S::stripe_min, size(4 << 10, 1 << 30)),
       "The smallest piece of a message that is worth another link; half of it on an idle wire of "
       "up to 10 Gbit/s"},
      {"WEFT_SPIN", field(&S::spin, short_time(1s)),
       "How long an idle worker polls before it sleeps"},
      {"WEFT_CQ_SIZE", field(&S::cq_size, count(2048, 1 << 22)),
       "The fewest entries in a completion queue, except on TCP"},
      {"WEFT_MR_CACHE", field(&S::mr_cache, on_or_off()),
       "Share one registration among all who register the same memory"},

      {"WEFT_COMPRESS", field(&S::compress, auto_on_or_off()),
       "Compress messages on TCP without loss; auto does while the wire is the limit and they are "
       "not encrypted"},
      {"WEFT_ENCRYPT", field(&S::encrypt, auto_on_or_off()),
       "Encrypt all that is sent on TCP; auto does if there is a key file, or if NCCL may be "
       "encrypting its own sockets",
       true},
      {"WEFT_KEY_FILE", field(&S::key_file, file()),
       "A secret of 32 bytes or more that the job's hosts share. It turns encryption on", true},

      {"WEFT_GDR", field(&S::gdr, on_or_off()), "Use GPUDirect RDMA where it works"},
      {"WEFT_DMABUF", field(&S::dmabuf, on_or_off()), "Register GPU memory as a dma-buf"},
      {"WEFT_FLUSH", field(&S::flush, on_or_off()),
       "Flush what arrived in GPU memory when NCCL asks for it"},

      {"WEFT_SPEED", field(&S::speed, speed(1, 10'000'000)),
       "The speed that NCCL is told for a NIC whose speed is unknown"},
      {"WEFT_LATENCY", field(&S::latency, short_time(1s)),
       "The latency of one hop that NCCL is told"},
      {"WEFT_MUST_AGREE", field(&S::must_agree, on_or_off()),
       "Refuse a rank whose settings for NCCL's buffers differ from ours; off only warns"},
      {"WEFT_COLLNET", field(&S::collnet, auto_on_or_off()),
       "Whether a small all-reduce on TCP takes one trip under `weft run`; auto does where a "
       "communicator has one rank on each host"},
      {"WEFT_PATH_CLASS", field(&S::path_class, path_class()),
       "The network that NCCL is tuned for on TCP; auto is measured, and only under CollNet"},

      {"WEFT_STALL_REPORT", field(&S::stall_report, long_time(168h)),
       "How long a peer may be silent before a warning names it; 0 is never"},
      {"WEFT_PEER_TIMEOUT", field(&S::peer_timeout, long_time(168h)),
       "How long a peer may be silent before its requests fail; 0 is never"},
      {"WEFT_DUMP_DIR", field(&S::dump_dir, directory()),
       "Where each process writes its counters and last events on a stall, a failure or an abort; "
       "`weft run` gives it a default"},
      {"WEFT_PROFILER", field(&S::profiler, on_or_off()),
       "Record each communicator's operations, for `weft why`"},
      {"WEFT_KERNEL_TIMES", field(&S::kernel_times, on_or_off()),
       "Have NCCL tell the profiler when each kernel starts and ends, to find a slow or stuck GPU"},
  };
}

std::vector<Alias> alias_table() {
  return {
      {"OFI_NCCL_CQ_SIZE", "WEFT_CQ_SIZE", as_it_is},
      {"OFI_NCCL_DISABLE_DMABUF", "WEFT_DMABUF", negated},
      {"OFI_NCCL_EAGER_MAX_SIZE", "WEFT_EAGER_MAX", minus_one_is_zero},
      {"OFI_NCCL_EXCLUDE_TCP_IF", "WEFT_EXCLUDE_INTERFACES", as_it_is},
      {"OFI_NCCL_FORCE_NUM_RAILS", "WEFT_RAILS", zero_is_auto},
      {"OFI_NCCL_GDR_FLUSH_DISABLE", "WEFT_FLUSH", negated},
      {"OFI_NCCL_MIN_STRIPE_SIZE", "WEFT_STRIPE_MIN", as_it_is},
      {"OFI_NCCL_MR_CACHE_DISABLE", "WEFT_MR_CACHE", negated},
      {"OFI_NCCL_NET_LATENCY", "WEFT_LATENCY", zero_is_auto},
      {"OFI_NCCL_PROTOCOL", "WEFT_CARRIER", carrier_of_protocol},
  };
}

}  // namespace weft
