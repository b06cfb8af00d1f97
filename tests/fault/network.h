// Two hosts, joined by rails that pass through a switch. This process is the near host, and must
// have a network namespace of its own.
#pragma once

#include "fault/fault.h"

#define NEEDS_NAMESPACES()                                   \
  if (weft::test::from_environment("TEST_ISOLATED", 0) == 0) \
  GTEST_SKIP() << "needs network namespaces"

namespace weft::test {

// Runs shell commands in the network namespace of a process.
void run_on(pid_t host, const std::string& commands);

// A host whose end is down sees it at once. To the other host that is a black hole too.
enum class Cut { near_end_down, far_end_down, black_hole, outbound_lost, inbound_lost };

enum class Subnets { one_for_each_rail, one_for_all, link_local_ipv4, link_local_ipv6 };

// While it lives, both hosts fuse all rails into device 0. A rail's number is that of its subnet
// and of the near interface; the far host numbers its interfaces the other way round.
class Network {
 public:
  Network(int rails, const Child::Body& far_host, Subnets subnets = Subnets::one_for_each_rail);

  Child& peer() { return peer_; }
  void cut(int rail, Cut how);
  void mend(int rail);
  // Limits both directions. Each rail starts at 200 Mbit/s, which keeps bytes in flight.
  void shape(int rail, int megabits_per_second);
  // Gives the rail jumbo frames, but leaves one port of the switch too small for them.
  void lose_large_packets(int rail);
  // The far host's firewall refuses new connections. `answer` is in the words of nft's `reject
  // with`.
  void reject_connections(const std::string& answer);
  // This host's calls leave with another address, as through a masquerading router.
  void translate_source(int rail);
  // In both directions, so far.
  static uint64_t bytes_on(int rail) { return bytes_sent_on(rail) + bytes_received_on(rail); }
  // By this host.
  static uint64_t bytes_sent_on(int rail);
  static uint64_t bytes_received_on(int rail);

 private:
  // It only holds a namespace open.
  struct Switch : Child {
    using Child::Child;
    ~Switch() override { kill(); }
  };

  void wire(int rail, Subnets subnets);
  void set_queue(const std::string& port, const std::string& discipline);
  std::string far_interface(int rail) const;

  std::vector<int> rates_;
  Environment settings_;
  Switch switch_;
  Child peer_;
};

}  // namespace weft::test
