// The half of an emulated NIC that receives: it matches messages, and checks and serves RMA.
#pragma once

#include <list>

#include "cable.h"
#include "objects.h"

namespace shim {

class Target {
 public:
  Target(Endpoint& endpoint, Cable& cable);

  void post(Operation& receive);
  // A receive that has been matched is past cancelling.
  void cancel(Operation& receive);
  void take(Packet& packet);
  void acknowledge(const Header& request, int error);
  // Ends the receives whose reads a cut has broken. The link must not be silent.
  void end_broken_reads();

 private:
  struct Arrival {
    Header header;
    size_t bytes = 0;
    Operation* receive = nullptr;
    std::vector<Packet> early;  // what came before its receive
    bool acknowledged = false;
    bool refused = false;
    bool broken = false;  // its read has failed, so its bytes are dropped
  };
  using Arrivals = std::list<Arrival>;

  Arrivals::iterator arrival_for(const Header& header);
  bool matches(const Operation& receive, const Header& header) const;
  void match(Arrival& arrival, Operation& receive);
  bool is_read(const Header& header) const;
  void settle(Arrivals::iterator arrival);
  // The bytes that an RMA request names. Null for a key that is not, or no longer, valid.
  std::pair<const Region*, std::byte*> resolve(const Header& header, uint64_t access) const;
  std::pair<const Region*, std::byte*> resolve_cached(const Header& header) const;
  void serve_read(const Header& header);
  void refuse(const Header& request);

  Endpoint& endpoint_;
  Cable& cable_;
  size_t eager_size_;
  size_t shortest_read_ = 2049;     // beyond the eager size
  const bool notifies_;             // FI_CXI_RDZV_PROTO=alt_read: a notice follows each read
  std::list<Operation*> receives_;  // unmatched, oldest first
  Arrivals arrivals_;
  std::set<uint64_t> cancelled_tags_;
};

}  // namespace shim
