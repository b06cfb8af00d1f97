// The test library's own tests: each rule can fail, and each fault does happen. They call libfabric
// directly, each in a child, because the variables are read once.
#include <gtest/gtest.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <sched.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <thread>

#include "shim.h"

namespace {

using namespace std::chrono_literals;

constexpr uint64_t any_access =
    FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
constexpr size_t half = 1 << 20;

void check(bool holds, int line = __builtin_LINE()) {
  if (holds) return;
  std::fprintf(stderr, "line %d does not hold\n", line);
  _exit(1);
}

// One endpoint that talks to itself, from the first half of a region to the second.
struct Loop {
  explicit Loop(std::string_view profile, uint64_t more_caps = 0) {
    fi_info* hints = fi_allocinfo();
    hints->caps = FI_MSG | FI_RMA | (profile == "efa-direct" ? 0 : FI_TAGGED) | more_caps;
    hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_ASYNC_IOV;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->cq_data_size = 4;
    hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY |
                                  FI_MR_ENDPOINT | FI_MR_HMEM;
    if (profile.empty()) {
      hints->addr_format = FI_SOCKADDR_IN;
      hints->domain_attr->name = strdup("lo");
      hints->fabric_attr->prov_name = strdup(fi_version() < FI_VERSION(1, 18) ? "net" : "tcp");
    }
    check(fi_getinfo(FI_VERSION(1, 17), nullptr, nullptr, 0, hints, &info) == 0);
    while (profile.empty() && std::strchr(info->fabric_attr->prov_name, ';') != nullptr)
      info = info->next;
    fi_cq_attr queue{.size = 256, .format = FI_CQ_FORMAT_DATA};
    check(fi_fabric(info->fabric_attr, &fabric, nullptr) == 0);
    check(fi_domain(fabric, info, &domain, nullptr) == 0);
    check(fi_cq_open(domain, &queue, &cq, nullptr) == 0);
    ep = open_endpoint(av);
    self = insert(ep);
    mr = add_region(any_access, ep);
    std::generate_n(from(), half, [n = 0]() mutable { return static_cast<char>(++n % 251); });
  }

  fid_ep* open_endpoint(fid_av*& table, bool enabled = true) const {
    fi_av_attr attributes{};
    fid_ep* opened = nullptr;
    check(fi_av_open(domain, &attributes, &table, nullptr) == 0);
    check(fi_endpoint(domain, info, &opened, nullptr) == 0);
    check(fi_ep_bind(opened, &table->fid, 0) == 0);
    check(fi_ep_bind(opened, &cq->fid, FI_TRANSMIT | FI_RECV) == 0);
    check(!enabled || fi_enable(opened) == 0);
    return opened;
  }
  fid_ep* other(bool enabled = true) { return open_endpoint(other_av, enabled); }

  fi_addr_t insert(fid_ep* peer) const {
    char name[64];
    size_t size = sizeof name;
    fi_addr_t address = 0;
    check(fi_getname(&peer->fid, name, &size) == 0);
    check(fi_av_insert(av, name, 1, &address, 0, nullptr) == 1);
    return address;
  }

  fid_mr* add_region(uint64_t access, fid_ep* owner) {
    fid_mr* region = nullptr;
    check(fi_mr_reg(domain, from(), 2 * half, access, 0, ++keys, 0, &region, nullptr) == 0);
    if (owner != nullptr && (info->domain_attr->mr_mode & FI_MR_ENDPOINT) != 0) {
      check(fi_mr_bind(region, &owner->fid, 0) == 0 && fi_mr_enable(region) == 0);
    }
    return region;
  }

  char* from() { return bytes.data(); }
  char* to() { return bytes.data() + half; }
  bool arrived(size_t size) { return std::memcmp(from(), to(), size) == 0; }
  uint64_t remote() {
    const bool is_virtual = (info->domain_attr->mr_mode & FI_MR_VIRT_ADDR) != 0;
    return is_virtual ? reinterpret_cast<uint64_t>(to()) : half;
  }
  void* next() { return &contexts.at(used++); }

  ssize_t send(size_t size) { return fi_send(ep, from(), size, mr->mem_desc, self, next()); }
  ssize_t recv(size_t size) { return fi_recv(ep, to(), size, mr->mem_desc, self, next()); }
  ssize_t tsend(uint64_t tag) {
    return fi_tsend(ep, from(), half, mr->mem_desc, self, tag, next());
  }
  ssize_t trecv(uint64_t tag) {
    return fi_trecv(ep, to(), half, mr->mem_desc, self, tag, 0, next());
  }
  ssize_t write(uint64_t data = 7, size_t size = half) {
    return fi_writedata(ep, from(), size, mr->mem_desc, data, self, remote(), mr->key, next());
  }

  // Polls until `count` more completions have come, or for `patience`.
  bool await(size_t count, std::chrono::milliseconds patience = 30s) {
    const auto deadline = std::chrono::steady_clock::now() + patience;
    for (count += seen.size(); seen.size() < count; sched_yield()) {
      fi_cq_err_entry entry{};
      ssize_t read = fi_cq_read(cq, &entry, 1);
      if (read == -FI_EAVAIL) read = fi_cq_readerr(cq, &entry, 0);
      if (read == 1) seen.push_back(entry);
      if (read != 1 && std::chrono::steady_clock::now() > deadline) return false;
    }
    return true;
  }
  bool succeed(size_t count) {
    return await(count) && std::all_of(seen.begin(), seen.end(), [](auto& e) { return !e.err; });
  }
  // tcp refuses posts while it connects.
  void connect() {
    check(recv(1) == 0);
    while (send(1) == -FI_EAGAIN) await(1, 0ms);
    check(succeed(2));
  }

  fi_info* info = nullptr;
  fid_fabric* fabric = nullptr;
  fid_domain* domain = nullptr;
  fid_cq* cq = nullptr;
  fid_av* av = nullptr;
  fid_av* other_av = nullptr;
  fid_ep* ep = nullptr;
  fid_mr* mr = nullptr;
  fi_addr_t self = 0;
  uint64_t keys = 0;
  size_t used = 0;
  std::vector<char> bytes = std::vector<char>(2 * half);
  std::vector<fi_context2> contexts = std::vector<fi_context2>(1 << 14);
  std::vector<fi_cq_err_entry> seen;
};

struct Case {
  const char* name;
  const char* profile;  // empty for real tcp
  const char* breach;   // null if the case must come to a clean end
  void (*steps)(Loop&);
  const char* variable = nullptr;  // NAME=VALUE
};

void moves_messages(Loop& l) {
  check(l.recv(half) == 0 && l.send(8000) == 0 && l.succeed(2) && l.arrived(8000));
  if ((l.info->caps & FI_TAGGED) == 0) return;
  check(l.trecv(5) == 0 && l.tsend(5) == 0 && l.succeed(2) && l.arrived(half));
}

void moves_all(Loop& l) {
  moves_messages(l);
  std::memset(l.to(), 0, half);
  check(l.write() == 0 && l.succeed(2) && l.arrived(half));
  check(std::any_of(l.seen.begin(), l.seen.end(), [](auto& entry) { return entry.data == 7; }));
  std::memset(l.from(), 0, half);
  check(fi_read(l.ep, l.from(), half, l.mr->mem_desc, l.self, l.remote(), l.mr->key, l.next()) ==
        0);
  check(l.succeed(1) && l.arrived(half) && l.from()[0] == 1);
}

void shuffles(Loop& l) {
  l.connect();
  shim::set("SHIM_REORDER", "1");
  for (int i = 0; i < 50; ++i) check(l.recv(1) == 0 && l.send(1) == 0);
  check(l.succeed(100));
  std::erase_if(l.seen, [](auto& entry) { return (entry.flags & FI_RECV) == 0; });
  check(!std::ranges::is_sorted(l.seen, {}, &fi_cq_err_entry::op_context));
}

void survives_a_black_hole(Loop& l) {
  l.connect();
  shim::set("SHIM_CUT_SILENT", "1");
  shim::set("SHIM_CUT", "all");
  check(l.write() == 0 && !l.await(1, 50ms) && !l.arrived(half));
  shim::set("SHIM_CUT", "");
  check(l.succeed(2) && l.arrived(half));
}

void fails_on_a_cut(Loop& l) {
  l.connect();
  shim::set("SHIM_CUT_AFTER", "1");
  shim::set("SHIM_CUT", "any");
  check(l.write() == 0 && l.succeed(2));
  check(l.write() == 0 && l.await(1) && l.seen.back().err == FI_EHOSTUNREACH);
}

void injects_faults(Loop& l) {
  l.connect();
  const auto with = [](const char* variable, const char* value, auto step) {
    shim::set(variable, value);
    check(step());
    shim::set(variable, "");
  };
  with("SHIM_EAGAIN", "1", [&] { return l.write() == -FI_EAGAIN; });
  with("SHIM_REFUSE", "1", [&] { return l.write() == -FI_EIO; });
  with("SHIM_FAIL", "recv:2:12", [&] { return !l.recv(1) && l.recv(1) == -12 && !l.recv(1); });
  with("SHIM_FAIL", "any:1+", [&] { return l.recv(1) == -FI_EIO && l.write() == -FI_EIO; });
  with("SHIM_ERROR", "1", [&] { return !l.send(1) && l.await(1) && l.seen.back().err == FI_EIO; });
  l.await(1, 20ms);
  shim::set("SHIM_DELAY_US", "1000000000");
  with("SHIM_DELAY", "1", [&] { return l.write() == 0 && !l.await(1, 20ms) && !l.arrived(half); });
  check(shim::count("faults") >= 7);
}

void repeats_completions(Loop& l) {
  l.connect();
  shim::set("SHIM_TWICE", "1");
  check(l.recv(1) == 0 && l.send(1) == 0 && l.await(4) && !l.await(1, 20ms));
  for (void* context : {&l.contexts[l.used - 2], &l.contexts[l.used - 1]}) {
    check(std::ranges::count(l.seen, context, &fi_cq_err_entry::op_context) == 2);
  }
}

void counts_objects(Loop& l) {
  const auto counts = {"fabrics", "domains",   "cqs",       "avs",
                       "regions", "endpoints", "addresses", "operations"};
  check(l.recv(1) == 0);
  for (const char* what : counts) check(shim::count(what) == 1);
  for (fid_t each : {&l.mr->fid, &l.ep->fid, &l.av->fid, &l.cq->fid, &l.domain->fid})
    fi_close(each);
  fi_close(&l.fabric->fid);
  for (const char* what : counts) check(shim::count(what) == 0);
}

void reports_a_closed_peer(Loop& l) {
  fid_ep* peer = l.other();
  l.self = l.insert(peer);
  fi_close(&peer->fid);
  check(l.send(1) == 0 && l.await(1) && l.seen.back().err == FI_EHOSTUNREACH);
}

// Gives whether a write under the key of a region that has ended lands in the region after it.
bool stale_key_works(Loop& l) {
  const uint64_t key = l.mr->key;
  fi_close(&l.mr->fid);
  l.mr = l.add_region(FI_WRITE, l.ep);
  check(fi_write(l.ep, l.from(), 8, l.mr->mem_desc, l.self, l.remote(), key, l.next()) == 0);
  return l.succeed(1) && l.arrived(8);
}

void revokes_keys_if_told(Loop& l) {
  bool enabled = false;
  for (const int command : {5, 7})
    check(fi_control(&l.domain->fid, command - (0xccc << 16), &enabled) == 0);
  l.mr = l.add_region(any_access, l.ep);
  check(shim::count("lasting_keys") == 1 && shim::count("writable_bytes") == 4 * half);
}

// The link goes silent under the read of a long message.
void break_a_read(Loop& l) {
  l.connect();
  shim::set("SHIM_CUT_SILENT", "1");
  shim::set("SHIM_CUT_IN_READ", "1");
  check(l.trecv(5) == 0 && l.tsend(5) == 0);
  while (shim::count("faults") == 0) l.await(1, 0ms);
}

// Gives how many of the two operations fail.
long errors_after_a_broken_read(Loop& l) {
  break_a_read(l);
  shim::set("SHIM_CUT", "");
  check(l.await(2) && !l.arrived(half));
  return std::ranges::count_if(l.seen, [](auto& entry) { return entry.err != 0; });
}

void places_late(Loop& l) {
  check(fi_write(l.ep, l.from(), half, l.mr->mem_desc, l.self, l.remote(), l.mr->key, l.next()) ==
        0);
  check(l.succeed(1) && !l.arrived(half));
  check(fi_read(l.ep, l.from(), 1, l.mr->mem_desc, l.self, l.remote(), l.mr->key, l.next()) == 0);
  check(l.succeed(1) && l.arrived(half));
}

void polls_from_two_threads(Loop& l) {
  const auto poll = [&] {
    const auto deadline = std::chrono::steady_clock::now() + 30s;
    for (fi_cq_data_entry entry; std::chrono::steady_clock::now() < deadline;) {
      fi_cq_read(l.cq, &entry, 1);
    }
  };
  const std::jthread second(poll);
  poll();
}

// clang-format off
const Case cases[] = {
    {"Tcp", "", nullptr, [](Loop& l) { l.connect(); moves_all(l); }},
    {"Efa", "efa", nullptr, moves_all},
    {"EfaDirect", "efa-direct", nullptr, moves_all},
    {"Cxi", "cxi", nullptr, [](Loop& l) { moves_messages(l); check(l.write() == -FI_ENOSYS); }},
    {"CxiWritedata", "cxi-writedata", nullptr, moves_all},
    {"Opx", "opx", nullptr, moves_all},
    {"Psm3", "psm3", nullptr, moves_all},
    {"Verbs", "verbs", nullptr, moves_all},

    {"TcpShuffles", "", nullptr, shuffles},
    {"TcpFaults", "", nullptr, injects_faults},
    {"TcpRepeats", "", nullptr, repeats_completions},
    {"TcpBlackHole", "", nullptr, survives_a_black_hole},
    {"TcpCut", "", nullptr, fails_on_a_cut},
    {"TcpCounts", "", nullptr, counts_objects},
    {"TcpClosesUnused", "", nullptr, [](Loop& l) { check(fi_close(&l.other(false)->fid) == 0); }},
    {"NicShuffles", "efa", nullptr, shuffles},
    {"NicBlackHole", "efa", nullptr, survives_a_black_hole},
    {"NicCut", "efa", nullptr, fails_on_a_cut},
    {"NicCounts", "cxi", nullptr, counts_objects},
    {"ClosedPeer", "cxi", nullptr, reports_a_closed_peer},
    {"StaleKey", "efa", nullptr, [](Loop& l) {
       ++l.mr->key;
       check(l.write() == 0 && l.await(1) && l.seen[0].err == FI_EINVAL && !l.arrived(1));
     }},
    {"CachedKey", "cxi", nullptr, [](Loop& l) { check(stale_key_works(l)); }},
    {"UncachedKey", "cxi", nullptr, [](Loop& l) { revokes_keys_if_told(l); check(!stale_key_works(l)); }},
    {"BrokenRead", "cxi", nullptr, [](Loop& l) { check(errors_after_a_broken_read(l) == 1); }},
    {"HiddenBrokenRead", "cxi", nullptr, [](Loop& l) { check(errors_after_a_broken_read(l) == 0); },
     "FI_CXI_RDZV_PROTO=alt_read"},
    {"LateWrite", "verbs", nullptr, places_late, "SHIM_LATE_MS=600000"},
    {"BoundedQueues", "cxi", nullptr, [](Loop& l) {
       for (int i = 0; i < 1024; ++i) check(l.recv(1) == 0);
       check(l.recv(1) == -FI_EAGAIN);
     }},
    {"Cancel", "cxi", nullptr, [](Loop& l) {
       check(l.trecv(5) == 0 && fi_cancel(&l.ep->fid, l.contexts.data()) == 0);
       check(l.await(1) && l.seen[0].err == FI_ECANCELED && l.tsend(5) == 0 && !l.await(1, 50ms));
     }},

    {"TwoThreads", "opx", "two threads", polls_from_two_threads},
    {"QueueOfAClosedEndpoint", "opx", "after one was closed", [](Loop& l) {
       fi_close(&l.other()->fid);
       l.await(1);
     }},
    {"NoDescriptor", "efa", "no descriptor", [](Loop& l) { l.mr->mem_desc = nullptr; l.send(8); }},
    {"StaleDescriptor", "efa", "stale", [](Loop& l) { l.mr->mem_desc = &l; l.send(8); }},
    {"OutsideRegion", "efa", "buffer lies outside", [](Loop& l) { l.recv(half + 1); }},
    {"LocalAccess", "efa", "lacks the access", [](Loop& l) {
       l.mr = l.add_region(FI_RECV, l.ep);
       l.send(8);
     }},
    {"RemoteAccess", "efa", "does not allow", [](Loop& l) {
       l.mr = l.add_region(FI_WRITE | FI_REMOTE_READ, l.ep);
       l.write();
       l.await(1);
     }},
    {"RemoteBounds", "opx", "remote access lies outside", [](Loop& l) {
       l.write(7, half + 1);
       l.await(1);
     }},
    {"OffsetForAddress", "efa", "remote access lies outside", [](Loop& l) {
       l.info->domain_attr->mr_mode = 0;
       l.write();
       l.await(1);
     }},
    {"LongKey", "efa", "longer than mr_key_size", [](Loop& l) {
       l.info->domain_attr->mr_mode = 0;
       check(fi_domain(l.fabric, l.info, &l.domain, nullptr) == 0);
       l.keys = 1ULL << 32;
       l.add_region(any_access, nullptr);
     }},
    {"UnboundRegion", "cxi", "not enabled on this endpoint", [](Loop& l) {
       l.mr = l.add_region(any_access, nullptr);
       l.send(8);
     }},
    {"KeyOfAnotherEndpoint", "cxi-writedata", "not enabled on the target", [](Loop& l) {
       l.self = l.insert(l.other());
       l.write();
       l.await(1);
     }},
    {"EnableBeforeBind", "cxi", "before it was bound", [](Loop& l) {
       fi_mr_enable(l.add_region(any_access, nullptr));
     }},
    {"BindTwice", "cxi", "bound once", [](Loop& l) { fi_mr_bind(l.mr, &l.ep->fid, 0); }},
    {"BindTooEarly", "cxi", "not enabled, or", [](Loop& l) { l.add_region(FI_SEND, l.other(false)); }},
    {"EndpointBeforeRegion", "cxi", "endpoint was closed", [](Loop& l) { fi_close(&l.ep->fid); }},
    {"QueueBeforeEndpoint", "efa", "queue was closed", [](Loop& l) { fi_close(&l.cq->fid); }},
    {"DomainBeforeQueue", "efa", "domain was closed", [](Loop& l) { fi_close(&l.domain->fid); }},
    {"FabricBeforeDomain", "efa", "fabric was closed", [](Loop& l) { fi_close(&l.fabric->fid); }},
    {"BusyRegion", "efa", "closed while a recv", [](Loop& l) {
       l.recv(8);
       fi_close(&l.mr->fid);
       l.await(1);
     }},
    {"BusyAddress", "efa", "removed while", [](Loop& l) { l.send(8); fi_av_remove(l.av, &l.self, 1, 0); }},
    {"UnknownPeer", "efa", "not in the address table", [](Loop& l) { ++l.self; l.send(8); }},
    {"NotEnabled", "efa", "used before fi_enable", [](Loop& l) { l.ep = l.other(false); l.recv(8); }},
    {"NameTooEarly", "efa", "no name before", [](Loop& l) { l.insert(l.other(false)); }},
    {"BindTooLate", "efa", "bound after", [](Loop& l) { fi_ep_bind(l.ep, &l.av->fid, 0); }},
    {"OptionTooLate", "efa", "set after", [](Loop& l) {
       fi_setopt(&l.ep->fid, FI_OPT_ENDPOINT, FI_OPT_FI_HMEM_P2P, &l.keys, sizeof(int));
     }},
    {"NoContext", "psm3", "no context", [](Loop& l) { fi_recv(l.ep, l.to(), 8, nullptr, 0, nullptr); }},
    {"SharedContext", "opx", "already in use", [](Loop& l) { l.recv(8); --l.used; l.recv(8); }},
    {"ChangedContext", "efa-direct", "context was changed", [](Loop& l) {
       l.recv(8);
       l.contexts[0].internal[7] = nullptr;
       l.send(8);
       l.await(2);
     }},
    {"LongTag", "cxi", "more than 48 bits", [](Loop& l) { l.trecv(1ULL << 48); }},
    {"LongData", "efa", "exceeds cq_data_size", [](Loop& l) { l.write(1ULL << 32); }},
    {"LongInject", "opx", "exceed inject_size", [](Loop& l) { fi_inject(l.ep, l.from(), 17, l.self); }},
    {"LongSend", "efa-direct", "too many for a send", [](Loop& l) { l.send(9000); }},
    {"ManyParts", "cxi", "exceed iov_limit", [](Loop& l) {
       const iovec parts[2] = {{l.from(), 1}, {l.to(), 1}};
       fi_sendv(l.ep, parts, nullptr, 2, l.self, l.next());
     }},
    {"NoTags", "efa-direct", "lacks the capability", [](Loop& l) { l.trecv(1); }},
    {"NoCancel", "efa-direct", "no fi_cancel", [](Loop& l) { fi_cancel(&l.ep->fid, l.next()); }},
    {"CancelInFlight", "cxi", "read is in flight", [](Loop& l) {
       break_a_read(l);
       fi_cancel(&l.ep->fid, &l.contexts[l.used - 2]);
     }, "SHIM_VERSION=2.5"},
    {"PinnedBuffers", "verbs", "would pin", [](Loop&) { Loop("verbs", FI_HMEM); }, "SHIM_HMEM=1"},
    {"QueueOverrun", "efa-direct", "can overrun", [](Loop& l) {
       for (int i = 0; i < 257; ++i) l.recv(1);
     }},
    {"Truncation", "efa", "met a receive of 8", [](Loop& l) { l.recv(8); l.send(9); l.await(2); }},
    {"Unexpected", "cxi", "before its receive", [](Loop& l) { l.tsend(5); l.await(1); }},
    {"DeviceMemoryUnasked", "efa", "without FI_HMEM", [](Loop& l) {
       const iovec range{l.from(), 8};
       const fi_mr_attr attributes{.mr_iov = &range, .iov_count = 1, .iface = FI_HMEM_CUDA};
       fi_mr_regattr(l.domain, &attributes, 0, &l.mr);
     }},
    {"NoDmaBuf", "psm3", "would misread", [](Loop& l) {
       const uint64_t dmabuf[] = {STDERR_FILENO, 0, 8, reinterpret_cast<uint64_t>(l.from())};
       const fi_mr_attr attributes{.mr_iov = reinterpret_cast<const iovec*>(dmabuf), .iov_count = 1};
       fi_mr_regattr(l.domain, &attributes, 1ULL << 40, &l.mr);
     }},
    {"BadValue", "efa", "not a number", [](Loop&) { shim::set("SHIM_ERROR", "often"); }},
};
// clang-format on

[[noreturn]] void run(const Case& test) {
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  setenv("SHIM_PROFILE", test.profile, 1);
  if (test.variable != nullptr) putenv(strdup(test.variable));
  Loop loop(test.profile);
  test.steps(loop);
  _exit(0);
}

class Shim : public testing::TestWithParam<Case> {};

TEST_P(Shim, Ends) {
  ASSERT_TRUE(shim::loaded());
  const Case& test = GetParam();
  if (test.breach == nullptr) {
    EXPECT_EXIT(run(test), testing::ExitedWithCode(0), "");
  } else {
    EXPECT_DEATH(run(test), std::string("shim: .*") + test.breach);
  }
}

INSTANTIATE_TEST_SUITE_P(Each, Shim, testing::ValuesIn(cases),
                         [](const auto& each) { return each.param.name; });

}  // namespace
