#include "platform/nccl_values.h"

#include <algorithm>

#include "base/text.h"
#include "host/environment.h"
#include "platform/protocols.h"

namespace weft {
namespace {

constexpr long long automatic = -2;  // NCCL's own way to write "unset"

long long buffer_size(const char* name, long long by_default) {
  const long long size = nccl_number(name, automatic);
  return size == automatic ? by_default : size;
}

}  // namespace

std::string_view source_of_ll_buffers() {
  if (nccl_number("NCCL_NET_SHARED_BUFFERS", 1) == 0) return "NCCL_NET_SHARED_BUFFERS=0";
  if (nccl_number("NCCL_ALLOC_P2P_NET_LL_BUFFERS") == 1) return "NCCL_ALLOC_P2P_NET_LL_BUFFERS=1";
  return {};
}

std::string nccl_values(const HostValues& host) {
  std::string text;
  bool may_differ = false;  // it applies to the values that follow
  const auto add = [&](const char* name, const auto& value) {
    text += format("{}{}={}\n", may_differ || !host.must_agree ? "~" : "", name, value);
  };
  const auto add_number = [&](const char* name, long long by_default) {
    add(name, nccl_number(name, by_default));
  };
  const auto add_switch = [&](const char* name, bool by_default) {
    add(name, nccl_number(name, by_default) != 0 ? 1 : 0);
  };
  const auto add_text = [&](const char* name) {
    add(name, printable(variable(name).substr(0, 100)));
  };

  // Where the NICs alone make the protocols differ, the first small all-reduce would hang.
  may_differ = host.protocols_chosen;
  add("NCCL_PROTO", normal_protocols(variable("NCCL_PROTO"), host.default_has_ll128));

  // These lay out the buffers of every connection.
  may_differ = false;
  const long long buffer = buffer_size("NCCL_BUFFSIZE", usual_nccl_buffer);
  add("NCCL_BUFFSIZE", buffer);
  add("NCCL_LL_BUFFSIZE", buffer_size("NCCL_LL_BUFFSIZE", 512 << 10));
  add("NCCL_LL128_BUFFSIZE", buffer_size("NCCL_LL128_BUFFSIZE", 4800 << 10));
  // A buffer holds eight chunks, and NCCL cuts a larger chunk down to that.
  add("NCCL_P2P_NET_CHUNKSIZE",
      std::min(nccl_number("NCCL_P2P_NET_CHUNKSIZE", 128 << 10), buffer / 8));
  add_number("NCCL_CHUNK_SIZE", 0);
  add_switch("NCCL_NET_SHARED_BUFFERS", true);
  add("NCCL_ALLOC_P2P_NET_LL_BUFFERS", nccl_number("NCCL_ALLOC_P2P_NET_LL_BUFFERS") == 1 ? 1 : 0);
  const bool ll_buffers = !source_of_ll_buffers().empty();
  constexpr long long ll_threshold = 16 << 10;
  add("NCCL_P2P_LL_THRESHOLD",
      ll_buffers ? nccl_number("NCCL_P2P_LL_THRESHOLD", ll_threshold) : ll_threshold);

  // These matter only to some collectives, or to windows, which the two ranks may never share.
  may_differ = true;
  add("NCCL_ALGO", normal_algorithms(variable("NCCL_ALGO")));
  add("WEFT_LATENCY", format("{:.0f}", host.latency));
  add_text("NCCL_TUNER_PLUGIN");
  add_text("NCCL_THREAD_THRESHOLDS");
  add_number("NCCL_NTHREADS", automatic);
  add_number("NCCL_NET_OVERHEAD", automatic);
  add_number("NCCL_PAT_ENABLE", 2);
  add_number("NCCL_NVLS_CHUNKSIZE", 128 << 10);
  add_number("NCCL_NVLSTREE_MAX_CHUNKSIZE", automatic);
  add_switch("NCCL_SYM_GIN_KERNELS_ENABLE", true);
  add_switch("NCCL_RMA_DISABLE", false);

  // The tuner acts on these without asking the other ranks.
  may_differ = false;
  add("WEFT_PATH_CLASS", host.path_class ? path_class_text(*host.path_class) : "auto");
  add("WEFT_COLLNET", host.collnet_is_on ? "on" : "auto");
  add("tuning-profiles", host.tunings);
  return text;
}

}  // namespace weft
