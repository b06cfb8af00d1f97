#include "platform/tunables.h"

#include <algorithm>
#include <span>

#include "base/settings_values.h"
#include "base/status.h"
#include "platform/protocols.h"

namespace weft {
namespace {

using namespace std::chrono_literals;

enum class Kind { size, count, on_off, word, protocols, algorithms, policy, time, speed };

// Names that take the same values.
struct Tunables {
  std::string_view names;  // with commas between
  Kind kind;
  size_t least = 0;
  size_t most = 0;
  std::string_view words;  // with commas between
};

constexpr size_t GiB = 1 << 30;

// NCCL's are among those that it reads only after the plugin has started.
constexpr Tunables variables[] = {
    {"NCCL_PROTO", Kind::protocols},
    {"NCCL_ALGO", Kind::algorithms},
    {"NCCL_BUFFSIZE, NCCL_LL_BUFFSIZE, NCCL_LL128_BUFFSIZE", Kind::size, 64 << 10, GiB},
    {"NCCL_P2P_NET_CHUNKSIZE, NCCL_P2P_NVL_CHUNKSIZE, NCCL_P2P_PCI_CHUNKSIZE, NCCL_NVLS_CHUNKSIZE, "
     "NCCL_NVLSTREE_MAX_CHUNKSIZE",
     Kind::size, 4 << 10, 128 << 20},
    {"NCCL_P2P_LL_THRESHOLD", Kind::size, 0, GiB},
    {"NCCL_MIN_NCHANNELS, NCCL_MAX_NCHANNELS, NCCL_MIN_P2P_NCHANNELS, NCCL_MAX_P2P_NCHANNELS",
     Kind::count, 1, 256},
    {"NCCL_GIN_NCONNECTIONS", Kind::count, 1, 4},
    {"NCCL_CROSS_NIC, NCCL_NVLS_ENABLE, NCCL_P2P_PXN_LEVEL, NCCL_PAT_ENABLE", Kind::count, 0, 2},
    {"NCCL_ALLOC_P2P_NET_LL_BUFFERS, NCCL_NET_FORCE_FLUSH, NCCL_NET_GDR_C2C, NCCL_NET_GDR_READ, "
     "NCCL_NET_SHARED_BUFFERS, NCCL_NET_SHARED_COMMS, NCCL_PXN_C2C, NCCL_PXN_DISABLE, "
     "NCCL_RMA_DISABLE, NCCL_SYM_GIN_KERNELS_ENABLE",
     Kind::on_off},
    {.names = "NCCL_NET_GDR_LEVEL", .kind = Kind::word, .words = "LOC, PIX, PXB, PHB, SYS"},
    {"NCCL_NETDEVS_POLICY", Kind::policy},

    {"RCCL_P2P_NET_THRESHOLD", Kind::size, 0, GiB},
    {"RCCL_P2P_BATCH_ENABLE", Kind::on_off},

    {.names = "FI_MR_CACHE_MONITOR",
     .kind = Kind::word,
     .words = "userfaultfd, kdreg2, memhooks, disabled"},
    {"FI_MR_CACHE_MAX_COUNT, FI_UNIVERSE_SIZE, FI_CXI_DEFAULT_CQ_SIZE, FI_EFA_CQ_SIZE, "
     "FI_EFA_RX_SIZE, FI_EFA_TX_SIZE, FI_OFI_RXM_MSG_RX_SIZE, FI_OFI_RXM_MSG_TX_SIZE, "
     "FI_OFI_RXM_RX_SIZE, FI_OFI_RXM_TX_SIZE, FI_TCP_RX_SIZE, FI_TCP_TX_SIZE",
     Kind::count, 1, 1 << 24},
    {"FI_CXI_DEFAULT_RX_SIZE, FI_CXI_DEFAULT_TX_SIZE", Kind::count, 16, 16384},
    {"FI_CXI_OFLOW_BUF_SIZE, FI_CXI_RDZV_EAGER_SIZE, FI_CXI_RDZV_GET_MIN, FI_CXI_RDZV_THRESHOLD, "
     "FI_CXI_REQ_BUF_SIZE, FI_CXI_SAFE_DEVMEM_COPY_THRESHOLD, "
     "FI_EFA_INTER_MAX_MEDIUM_MESSAGE_SIZE, FI_EFA_INTER_MIN_READ_MESSAGE_SIZE, FI_EFA_RUNT_SIZE, "
     "FI_OFI_RXM_BUFFER_SIZE, FI_TCP_PREFETCH_RBUF_SIZE, FI_TCP_STAGING_SBUF_SIZE, "
     "FI_TCP_ZEROCOPY_SIZE",
     Kind::size, 0, GiB},
    {"FI_CXI_DISABLE_HOST_REGISTER, FI_CXI_DISABLE_NON_INJECT_MSG_IDC, FI_CXI_ENABLE_WRITEDATA, "
     "FI_CXI_OPTIMIZED_MRS, FI_EFA_ENABLE_SHM_TRANSFER, FI_EFA_FORK_SAFE, FI_EFA_USE_DEVICE_RDMA, "
     "FI_EFA_USE_HUGE_PAGE, FI_EFA_USE_UNSOLICITED_WRITE_RECV, FI_HMEM_CUDA_USE_GDRCOPY",
     Kind::on_off},
    {.names = "FI_CXI_RDZV_PROTO", .kind = Kind::word, .words = "default, alt_read"},
    {.names = "FI_CXI_RX_MATCH_MODE", .kind = Kind::word, .words = "hardware, software, hybrid"},
};

constexpr Tunables nic_properties[] = {
    {"latency", Kind::time},
    {"speed", Kind::speed},
    {.names = "rail-order", .kind = Kind::word, .words = "pci, alternate"},
    {.names = "write-order", .kind = Kind::word, .words = "ask, assume"},
    {.names = "distant-nics", .kind = Kind::word, .words = "use, skip"},
};

constexpr std::string_view read_too_early =
    "NCCL_COLLNET_ENABLE, NCCL_DEBUG, NCCL_GDRCOPY_ENABLE, NCCL_MAX_CTAS, NCCL_MIN_CTAS, "
    "NCCL_NCHANNELS_PER_NET_PEER, NCCL_NET, NCCL_NUM_RMA_CTX, NCCL_SOCKET_IFNAME";

const Tunables* row_of(std::string_view name, std::span<const Tunables> table) {
  const auto row =
      std::ranges::find_if(table, [&](const Tunables& it) { return is_one_of(name, it.names); });
  return row == table.end() ? nullptr : &*row;
}

struct Reading {
  std::string value;  // empty for a bad one
  std::string forms;
};

Reading read(const Tunables& row, std::string_view text) {
  const auto in_range = [&](std::optional<size_t> number) {
    return number && *number >= row.least && *number <= row.most ? format("{}", *number) : "";
  };
  std::string list(text);
  std::erase(list, ' ');
  switch (row.kind) {
    case Kind::size:
      return {in_range(parse_size(text)), format("a size such as 524288 or 512K, from {} to {}",
                                                 size_text(row.least), size_text(row.most))};
    case Kind::count:
      return {in_range(parse_count(text)), format("a number from {} to {}", row.least, row.most)};
    case Kind::on_off: {
      const std::optional<bool> on = parse_switch(text);
      return {on ? format("{:d}", *on) : "", "1 or 0"};
    }
    case Kind::word: {
      const std::vector<std::string_view> words = split(row.words, ',');
      const auto word = std::ranges::find(words, lower_case(text), lower_case);
      return {std::string(word == words.end() ? "" : *word), format("one of {}", row.words)};
    }
    case Kind::protocols:
      return {is_protocol_list(list) ? list : "", "a list such as LL,Simple or ^LL128"};
    case Kind::algorithms:
      return {is_algorithm_list(list) ? list : "", "a list such as Ring,Tree or ^NVLS"};
    case Kind::policy: {
      list = lower_case(list);
      const bool limit = list.starts_with("max:") && parse_count(list.substr(4)) > 0U;
      return {limit || is_one_of(list, "auto,all") ? list : "",
              "auto, all, or a limit such as max:1"};
    }
    case Kind::time: {
      const auto time = parse_time(text, 1us);
      return {time && *time <= 1s ? time_text(*time) : "", "a time such as 35 or 35us, up to 1 s"};
    }
    case Kind::speed: {
      // Less is a slip for Gbit/s.
      const std::optional<size_t> speed = parse_speed(text);
      return {speed >= 1000U && speed <= 10'000'000U ? speed_text(*speed) : "",
              "a speed such as 200G or 200000 (Mbit/s), from 1G to 10000G"};
    }
  }
  return {};
}

std::string must_read(const Tunables& row, const std::string& name, std::string_view text) {
  const auto [value, forms] = read(row, text);
  if (value.empty()) throw Error(Status::invalid_usage, "{} takes {}, not '{}'", name, forms, text);
  return value;
}

}  // namespace

bool is_tuning_variable(std::string_view name) { return row_of(name, variables) != nullptr; }

std::string read_variable(const std::string& name, std::string_view text) {
  if (const Tunables* row = row_of(name, variables)) return must_read(*row, name, text);
  const bool loads_code = name.starts_with("LD_") || name.ends_with("_PLUGIN") ||
                          name.ends_with("_LIB") || is_one_of(name, "FI_HOOK,FI_PROVIDER_PATH");
  const char* cause = "it is not among the tuning variables that the manual lists for profiles";
  if (loads_code) cause = "it loads code";
  if (is_one_of(name, read_too_early)) {
    cause = "NCCL reads it before it starts a plugin, so put it in nccl.conf";
  }
  throw Error(Status::invalid_usage, "a profile cannot set {}: {}", name, cause);
}

bool is_nic_property(std::string_view keyword) {
  return row_of(keyword, nic_properties) != nullptr;
}

std::string read_nic_property(const std::string& keyword, std::string_view text) {
  return must_read(*row_of(keyword, nic_properties), keyword, text);
}

}  // namespace weft
