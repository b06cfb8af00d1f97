#include "fault/fault.h"

#include <unistd.h>

namespace weft::test {

void Traffic::step() {
  const std::array flows{&out_, &in_};
  for (size_t i = 0; i < flows.size(); ++i) {
    const bool moved = flows[i]->step();
    longest_pause_ = std::max(longest_pause_, since(last_progress_[i]));
    if (moved) last_progress_[i] = Clock::now();
  }
}

void Traffic::run_for(Seconds time) {
  repeat_for(time, [&] { step(); });
}

void Traffic::run_until(const char* what, const std::function<bool()>& condition, Seconds limit) {
  for (Pacer pacer(what, limit); !condition(); pacer.idle()) step();
}

void Traffic::advance() {
  const size_t sent = out_.posted_groups() + 10;
  const size_t received = in_.posted_groups() + 10;
  run_until("traffic in both directions",
            [&] { return out_.finished_groups() >= sent && in_.finished_groups() >= received; });
}

void Traffic::follow(Channel& leader) {
  run_until(
      "the end of the test", [&] { return leader.ready(); }, 4 * patience());
  end_with(leader);
}

void Traffic::stop(Channel& follower) { end_with(follower); }

void Traffic::end_with(Channel& peer) {
  // The group after the last may be partly posted.
  const size_t mine = std::max(out_.posted_groups(), in_.posted_groups()) + 1;
  const size_t length = std::max(mine, peer.swap(mine));
  out_.set_length(length);
  in_.set_length(length);
  finish(std::array{&out_, &in_});
}

void follow_traffic(Channel& parent) {
  const Plugin plugin;
  const Duplex duplex(parent, plugin);
  Traffic(duplex).follow(parent);
}

void listen_and_idle(Channel& parent) {
  const Plugin plugin;
  const Listener listener(plugin);
  parent.tell(listener.handle());
  await_death();
}

void connect_and_idle(Channel& parent) {
  const Plugin plugin;
  const Duplex duplex(parent, plugin);
  carry(duplex);
  parent.signal();
  await_death();
}

Duplex connect_to_idler(Child& child, const Plugin& plugin) {
  Duplex duplex(child, plugin);
  carry(duplex);
  child.await_signal();
  return duplex;
}

std::string setting_of(Seconds time) {
  return format("{}ms", static_cast<long>(time.count() * 1000));
}

std::vector<std::string> names_of(const Child& peer) {
  char host[256] = "";
  gethostname(host, sizeof host - 1);
  // The plugin may shorten a long name.
  return {std::string(host).substr(0, 12), format("pid {}", peer.pid())};
}

}  // namespace weft::test
