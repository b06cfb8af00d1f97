// The test library's own tests of connected endpoints, on the real provider over loopback. Each
// runs in a child, because the variables are read once.
#include <gtest/gtest.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <array>
#include <chrono>
#include <cstring>

#include "shim.h"

namespace {

using namespace std::chrono_literals;

void check(bool holds, int line = __builtin_LINE()) {
  if (holds) return;
  std::fprintf(stderr, "line %d does not hold\n", line);
  _exit(1);
}

bool eventually(auto condition, std::chrono::milliseconds patience = 30s) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  for (; !condition(); sched_yield()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
  }
  return true;
}

fi_info* connected_offer(const char* provider) {
  fi_info* hints = fi_allocinfo();
  hints->caps = FI_MSG | FI_RMA;
  hints->ep_attr->type = FI_EP_MSG;
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  if (provider != nullptr) hints->fabric_attr->prov_name = strdup(provider);
  fi_info* offer = nullptr;
  fi_getinfo(FI_VERSION(1, 17), "127.0.0.1", nullptr, FI_SOURCE, hints, &offer);
  return offer;
}

// A fabric object with an event queue.
struct Events {
  explicit Events(fi_info* offer) {
    fi_eq_attr attributes{};
    check(fi_fabric(offer->fabric_attr, &fabric, nullptr) == 0);
    check(fi_eq_open(fabric, &attributes, &eq, nullptr) == 0);
  }

  // Whether an event or a failure has come.
  bool poll() {
    const ssize_t read = fi_eq_read(eq, &kind, bytes.data(), bytes.size(), 0);
    return read == -FI_EAVAIL ? fi_eq_readerr(eq, &failure, 0) > 0 : read > 0;
  }
  const fi_eq_cm_entry& event() const { return *reinterpret_cast<const fi_eq_cm_entry*>(&bytes); }

  fid_fabric* fabric = nullptr;
  fid_eq* eq = nullptr;
  uint32_t kind = 0;
  alignas(8) std::array<char, 512> bytes{};
  fi_eq_err_entry failure{};
};

struct End : Events {
  explicit End(fi_info* offer) : Events(offer) {
    fi_cq_attr attributes{.format = FI_CQ_FORMAT_DATA};
    check(fi_domain(fabric, offer, &domain, nullptr) == 0);
    check(fi_cq_open(domain, &attributes, &cq, nullptr) == 0);
    check(fi_mr_reg(domain, &word, sizeof word, FI_REMOTE_WRITE, 0, 7, 0, &mr, nullptr) == 0);
  }

  void open(fi_info* from) {
    check(fi_endpoint(domain, from, &ep, this) == 0 && fi_ep_bind(ep, &eq->fid, 0) == 0);
    check(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV) == 0 && fi_enable(ep) == 0);
    check(fi_recv(ep, &word, sizeof word, nullptr, 0, &word) == 0);
  }
  void collect() {
    fi_cq_err_entry entry{};
    ssize_t read = fi_cq_read(cq, &entry, 1);
    if (read == -FI_EAVAIL) read = fi_cq_readerr(cq, &entry, 0);
    if (read == 1) seen.push_back(entry);
  }
  ssize_t send() { return fi_send(ep, &word, sizeof word, nullptr, 0, this); }

  fid_domain* domain = nullptr;
  fid_cq* cq = nullptr;
  fid_mr* mr = nullptr;
  fid_ep* ep = nullptr;
  long word = 0;
  std::vector<fi_cq_err_entry> seen;
};

// A caller whose request has reached a listener. Each of the three has a fabric object of its own.
struct Call {
  explicit Call(fi_info* info) : offer(info) {
    char address[64];
    size_t size = sizeof address;
    check(fi_passive_ep(door.fabric, offer, &listener, this) == 0);
    check(fi_pep_bind(listener, &door.eq->fid, 0) == 0 && fi_listen(listener) == 0);
    check(fi_getname(&listener->fid, address, &size) == 0);
    near.open(offer);
    near.word = 42;
    check(fi_connect(near.ep, address, "t", 1) == 0);
    check(eventually([&] { return !near.poll() && door.poll(); }));
    check(door.kind == FI_CONNREQ && door.event().fid == &listener->fid);
    check(door.event().data[0] == 't');
  }

  void accept() {
    far.open(door.event().info);
    check(fi_accept(far.ep, nullptr, 0) == 0);
    for (End* end : {&far, &near}) {
      check(eventually([&] { return end->poll(); }) && end->kind == FI_CONNECTED);
      check(end->event().fid == &end->ep->fid && end->event().fid->context == end);
    }
  }
  // Polls until the two ends have seen so many completions in all.
  bool await(size_t at_near, size_t at_far, std::chrono::milliseconds patience = 30s) {
    const auto done = [&] {
      near.collect();
      far.collect();
      return near.seen.size() >= at_near && far.seen.size() >= at_far;
    };
    return eventually(done, patience);
  }

  fi_info* offer;
  Events door{offer};
  End near{offer};
  End far{offer};
  fid_pep* listener = nullptr;
};

void moves_data(Call& c) {
  c.accept();
  char name[64] = {}, peer[64] = {};
  size_t size = sizeof name;
  check(fi_getname(&c.near.ep->fid, name, &size) == 0 && fi_getpeer(c.far.ep, peer, &size) == 0);
  check(std::memcmp(name, peer, size) == 0);
  check(c.near.send() == 0 && c.await(1, 1) && c.far.word == 42);
  ++c.near.word;
  check(fi_writedata(c.near.ep, &c.near.word, sizeof(long), nullptr, 9, 0, 0, 7, &c) == 0);
  check(c.await(2, 2) && c.far.word == 43 && c.far.seen.back().data == 9);
}

void is_rejected(Call& c) {
  check(fi_reject(c.listener, c.door.event().info->handle, nullptr, 0) == 0);
  check(eventually([&] { return c.near.poll(); }));
  check(c.near.failure.err == FI_ECONNREFUSED && c.near.failure.fid->context == &c.near);
}

void suffers_cuts(Call& c) {
  c.accept();
  shim::set("SHIM_CUT", "all");
  check(c.near.send() == 0 && c.await(1, 0) && c.near.seen[0].err == FI_EHOSTUNREACH);
  shim::set("SHIM_CUT_SILENT", "1");
  check(c.near.send() == 0 && !c.await(2, 0, 20ms) && c.far.word == 0);
  shim::set("SHIM_CUT", "");
  check(c.await(2, 1) && c.far.word == 42);
}

void fails_and_closes(Call& c) {
  check(shim::count("listeners") == 1 && shim::count("eqs") == 3 && shim::count("connect") == 1);
  c.far.open(c.door.event().info);
  shim::set("SHIM_FAIL", "accept:1");
  check(fi_accept(c.far.ep, nullptr, 0) == -FI_EIO);
  for (End* end : {&c.near, &c.far}) {
    check(fi_close(&end->ep->fid) == 0 && fi_endpoint(end->domain, c.offer, &end->ep, end) == 0);
    for (fid_t each : {&end->ep->fid, &end->mr->fid, &end->cq->fid, &end->eq->fid})
      check(fi_close(each) == 0);
  }
  check(fi_close(&c.listener->fid) == 0 && fi_close(&c.door.eq->fid) == 0);
  for (const char* what : {"listeners", "eqs", "endpoints", "operations"})
    check(shim::count(what) == 0);
}

// Before 1.18, tcp and net are different providers.
[[noreturn]] void on_each_provider(void (*steps)(Call&)) {
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  unsetenv("SHIM_PROFILE");  // a profile hides the real providers
  for (const char* provider : {"tcp", "net"}) {
    fi_info* offer = connected_offer(provider);
    if (offer == nullptr && provider == std::string_view("net")) continue;
    check(offer != nullptr);
    if (fork() == 0) {
      Call call(offer);
      steps(call);
      _exit(0);
    }
    int status = 0;
    check(wait(&status) > 0 && status == 0);
  }
  _exit(0);
}

void expect_clean_end(void (*steps)(Call&)) {
  ASSERT_TRUE(shim::loaded());
  EXPECT_EXIT(on_each_provider(steps), testing::ExitedWithCode(0), "");
}

TEST(ShimConnection, MovesData) { expect_clean_end(moves_data); }
TEST(ShimConnection, IsRejected) { expect_clean_end(is_rejected); }
TEST(ShimConnection, SuffersCuts) { expect_clean_end(suffers_cuts); }
TEST(ShimConnection, FailsAndCloses) { expect_clean_end(fails_and_closes); }

TEST(ShimConnection, CarriesNothingUntilConnected) {
  EXPECT_DEATH(on_each_provider([](Call& c) { c.near.send(); }), "shim: .*before FI_CONNECTED");
}

TEST(ShimConnection, IsNotOfferedByAProfile) {
  const auto ask = [] {
    setenv("SHIM_PROFILE", "efa,cxi,opx,psm3", 1);
    _exit(connected_offer(nullptr) == nullptr ? 0 : 1);
  };
  EXPECT_EXIT(ask(), testing::ExitedWithCode(0), "");
}

}  // namespace
