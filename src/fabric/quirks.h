// What cannot be learnt from a provider by asking or trying.
#pragma once

#include <string_view>

namespace weft {

struct Quirks {
  std::string_view provider;  // the fabric's name where one provider has several, as efa does
  int preference = 0;         // the highest wins; at 0, only if FI_PROVIDER names it
  float latency = 20;         // of one hop, in microseconds

  // Its domains are IP interfaces, which the user picks with NCCL_SOCKET_IFNAME.
  bool over_ip = false;
  // The CPU moves its bytes, under a lock for each domain, and its endpoints are cheap. So each
  // link gets an endpoint, and bulk data gets lanes with workers.
  bool streams = false;
  // Tagged messages are its well-trodden path.
  bool prefers_tagged = false;
  // It has writes on every NIC, and an option that says whether they are only emulated.
  bool may_emulate_writes = false;
  // It never splits an aligned 8 bytes, which is all that NCCL's LL protocol needs.
  bool whole_words = false;
  // It may report room for completion data and yet refuse fi_writedata.
  bool write_data_unproven = false;
  // Closing an endpoint with messages unread makes it post receives to freed memory.
  bool drain_before_close = false;
  // It crashes if a peer goes in the middle of a message that rxm has cut into segments.
  bool unsafe_segments = false;
  // Words that mark the names of its fabrics that have no RDMA, though they are not `over_ip`.
  std::string_view software_fabrics;
  // The usual reason why a domain will not open.
  std::string_view domain_hint;
};

// An unknown provider gets the defaults. A row of the table gives its fields in the order above.
const Quirks& quirks_of(std::string_view provider);

}  // namespace weft
