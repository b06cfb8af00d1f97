#include "networks/rank.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "host/files.h"
#include "networks/wiring.h"

namespace weft::test::networks {
namespace {

constexpr unsigned long timer_slack_nanoseconds = 3'000'000;

struct Order {
  enum class Verb { receive, send, report, limit, hang_up, quit };

  Verb verb;
  size_t number = 0;
  NetHandle handle{};
};

using Verb = Order::Verb;
using Phase = Progress::Phase;

// One end of a flow, from before its connection is made.
class End {
 public:
  End(const Plugin& plugin, int device, const Order& order)
      : plugin_(plugin), device_(device), order_(order) {
    if (order.verb == Verb::receive) order_.handle = listener_.emplace(plugin, device).handle();
  }

  // It sleeps rather than spins, since many jobs share the processors of one small machine.
  void serve(Channel& parent) {
    if (listener_) parent.tell(order_.handle);
    for (;; sleep_for(Seconds(progress_.phase == Phase::running ? 0.002 : 0.02))) {
      step();
      if (!parent.ready()) continue;
      const auto order = parent.hear<Order>();
      if (order.verb == Verb::hang_up) return;
      if (order.verb == Verb::limit) limit_ = order.number;
      if (order.verb == Verb::report) parent.tell(progress_);
    }
  }

 private:
  void step() {
    try {
      if (progress_.phase == Phase::connecting) connect();
      if (progress_.phase == Phase::running && flow_) carry(*flow_);
    } catch (const Error&) {
      progress_.phase = Phase::failed;  // the plugin's log says why
    }
  }

  void connect() {
    comm_ = listener_ ? listener_->try_accept() : try_connect(plugin_, order_.handle, device_);
    if (!comm_) return;
    const size_t size = order_.number;
    flow_.emplace(comm_, Plan::of({size}).repeated(Flow::endless),
                  Rank::messages_in_flight * size + size / 2);
    progress_.phase = Phase::running;
  }

  void carry(Flow& flow) {
    flow.set_length(std::max(limit_, flow.posted_groups()));
    while (flow.step()) progress_.finished_at = Clock::now();
    progress_.posted = flow.posted_groups();
    progress_.finished_bytes = flow.finished_bytes();
  }

  const Plugin& plugin_;
  const int device_;
  Order order_;
  std::optional<Listener> listener_;
  Comm comm_;
  std::optional<Flow> flow_;
  size_t limit_ = Flow::endless;
  Progress progress_;
};

void follow_orders(Channel& parent) {
  // Waking up costs more than the traffic does, and the plugin's threads inherit this.
  prctl(PR_SET_TIMERSLACK, timer_slack_nanoseconds);
  const Plugin plugin;
  const int device = plugin.fuse(plugin.devices());
  parent.signal();
  for (;;) {
    while (!parent.ready()) sleep_for(Seconds(0.05));
    const auto order = parent.hear<Order>();
    if (order.verb == Verb::quit) return;
    End(plugin, device, order).serve(parent);
    parent.signal();
  }
}

}  // namespace

Rank::Rank(const Host& host, bool strict_arp)
    : log_(memfd_create("log", MFD_CLOEXEC), "make a log"), child_([&](Channel& parent) {
        become(host, strict_arp, parent);
        dup2(log_.get(), STDERR_FILENO);
        follow_orders(parent);
      }) {
  distance_ = plug_in(host, child_);
  child_.await_signal();
}

NetHandle Rank::receive(size_t size) {
  child_.tell(Order{Verb::receive, size});
  return child_.hear<NetHandle>();
}

void Rank::send(size_t size, const NetHandle& handle) {
  child_.tell(Order{Verb::send, size, handle});
}

Progress Rank::progress() {
  child_.tell(Order{Verb::report});
  return child_.hear<Progress>();
}

void Rank::limit(size_t messages) { child_.tell(Order{Verb::limit, messages}); }

void Rank::hang_up() {
  child_.tell(Order{Verb::hang_up});
  child_.await_signal();
}

void Rank::quit() {
  child_.tell(Order{Verb::quit});
  child_.join();
}

std::vector<std::string> Rank::take_log() {
  const std::string text = read_file(format("/proc/self/fd/{}", log_.get())).value_or("");
  const std::vector<std::string> lines = fields(text.substr(0, text.rfind('\n') + 1), "\n");
  const auto taken = static_cast<ptrdiff_t>(std::exchange(lines_taken_, lines.size()));
  return {lines.begin() + taken, lines.end()};
}

}  // namespace weft::test::networks
