// What the user may set. The table in settings.cc gives each its name, forms and meaning.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace weft {

enum class CarrierChoice { automatic, write, tagged };
enum class Choice { automatic, on, off };
enum class Requirement { none, rdma, gdr };

// What the tuner takes the network between a communicator's hosts to be.
struct PathClass {
  std::chrono::microseconds round_trip{};
  size_t megabits = 10'000;  // that a host can send in a second

  bool operator==(const PathClass&) const = default;
};

// 1ms, or 300us,25Gbit/s. The time needs its unit.
std::optional<PathClass> parse_path_class(std::string_view text);
std::string path_class_text(const PathClass& path);

// An empty optional is "auto": the value then comes from the machine.
struct Settings {
  // Which NICs to use.
  std::string nics;                // a filter in the manner of NCCL_IB_HCA
  std::string exclude_interfaces;  // TCP interfaces to leave out, by exact name
  std::optional<size_t> rails;     // NICs to a device, 1 to 8, whatever the topology says
  Requirement require = Requirement::none;
  std::string profile_path;  // directories of machine profiles, before the built-in ones
  std::string libfabric;     // the library to load, its directory or its prefix
  bool standby = true;       // move to another NIC while none of a device's own reaches a peer
  std::optional<std::pair<uint16_t, uint16_t>> ports;  // the lowest and highest to listen on

  // How bytes move.
  CarrierChoice carrier = CarrierChoice::automatic;
  std::optional<size_t> cpus;           // this rank's share of the host
  std::optional<size_t> shards;         // instances of one device, for different communicators
  std::optional<size_t> lanes;          // worker threads to a TCP device, 0 to 16
  std::optional<size_t> eager_max;      // the largest message in the record stream, up to 64 KiB
  size_t inline_max = 16 << 10;         // the largest message that NCCL's own thread writes
  size_t stripe_min = 32 << 10;         // the smallest piece worth another link, 4 KiB or more
  std::chrono::microseconds spin{500};  // how long an idle worker polls before it sleeps
  size_t cq_size = 16384;               // entries in a completion queue, 2048 or more
  size_t buffer_memory = 256 << 20;     // for TCP's credit and copies, in the whole process
  bool mr_cache = true;

  // What is done to the bytes.
  Choice compress = Choice::automatic;
  Choice encrypt = Choice::automatic;
  std::string key_file;  // holds a secret that the job's hosts share

  // GPU memory.
  bool gdr = true;
  bool dmabuf = true;
  bool flush = true;

  // What NCCL is told.
  std::optional<size_t> speed;                       // Mbit/s, for a NIC whose speed is unknown
  std::optional<std::chrono::microseconds> latency;  // of one hop
  bool must_agree = true;  // refuse a rank whose sizes for NCCL's buffers differ
  Choice collnet = Choice::automatic;
  std::optional<PathClass> path_class;  // pinned, where the hosts would otherwise measure it

  // Waiting for peers. Zero is never.
  std::chrono::microseconds stall_report = std::chrono::seconds(30);
  std::chrono::microseconds peer_timeout = std::chrono::seconds(120);
  std::string dump_dir;  // where the flight recorder writes; empty for nowhere

  // What `weft why` sees of NCCL.
  bool profiler = true;
  bool kernel_times = false;

  bool asks_for_encryption() const { return encrypt == Choice::on || !key_file.empty(); }
  // The size of a compressed message betrays something of its content.
  Choice compression(bool encrypted) const {
    return encrypted && compress == Choice::automatic ? Choice::off : compress;
  }
};

// Reads the environment. A bad value draws a warning and leaves the default in place,
// unless the default could send in the clear what the user meant to encrypt. Then it throws.
Settings read_settings();

}  // namespace weft
