#include "tools/wire/relay.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <memory>
#include <thread>

#include "tools/wire/host.h"
#include "tools/wire/port.h"

namespace weft {
namespace {

constexpr size_t buffer_size = 65 << 10;

// Beyond this a tunnel is not read, and its own queue drops what does not fit.
constexpr size_t most_held_bytes = 512 << 20;

}  // namespace

struct alignas(64) Relay::Shared {
  std::atomic<uint64_t> packets, bytes, bulk_flows;
  std::atomic<bool> held, spinning;
};

// The thread that carries what one tunnel sends.
class Relay::Carrier {
 public:
  Carrier(size_t index, const std::vector<Descriptor>& tunnels, const Router& router,
          const WireShape& shape, Shared& shared)
      : index_(index), tunnels_(tunnels), router_(router), shared_(shared), port_(shape) {}

  [[noreturn]] void run(std::optional<int> cpu) {
    if (cpu) keep_to_cpus({*cpu});
    prctl(PR_SET_TIMERSLACK, 1);
    for (;;) {
      const bool received = has_room() && receive();
      if (!deliver() && !received && !(cpu && shared_.spinning)) sleep();
    }
  }

 private:
  bool has_room() const { return port_.buffer_bytes() < most_held_bytes; }

  bool receive() {
    if (spare_.empty()) spare_.emplace_back(buffer_size);
    std::vector<std::byte>& buffer = spare_.back();
    const ssize_t size = read(tunnels_[index_].get(), buffer.data(), buffer.size());
    if (size < static_cast<ssize_t>(tunnel_header_size)) return false;
    const auto route = router_(index_, std::span(buffer).first(size).subspan(tunnel_header_size));
    if (!route) return true;

    Packet packet{.size = size - tunnel_header_size, .exit = tunnels_[route->tunnel].get()};
    if (packet.size < buffer_size / 8) {  // so that small packets hold little memory
      packet.buffer.assign(buffer.begin(), buffer.begin() + size);
    } else {
      packet.buffer = std::move(buffer);
      spare_.pop_back();
    }
    port_.add(route->flow_key, std::move(packet), steady_time());
    return true;
  }

  bool deliver() {
    std::optional<Packet> packet = shared_.held ? std::nullopt : port_.take(steady_time());
    if (!packet) return false;
    ++shared_.packets;
    shared_.bytes += packet->size;
    shared_.bulk_flows = port_.bulk_flows();
    // An interface that is down refuses the packet, which is then lost, as on a real wire.
    std::ignore = write(packet->exit, packet->buffer.data(), tunnel_header_size + packet->size);
    if (packet->buffer.size() == buffer_size) spare_.push_back(std::move(packet->buffer));
    return true;
  }

  void sleep() const {
    const Time wait =
        shared_.held ? 1ms : std::clamp<Time>(port_.next_event() - steady_time(), 0s, 999ms);
    pollfd readable{.fd = has_room() ? tunnels_[index_].get() : -1, .events = POLLIN};
    const timespec timeout{.tv_nsec = wait.count()};
    ppoll(&readable, 1, &timeout, nullptr);
  }

  const size_t index_;
  const std::vector<Descriptor>& tunnels_;
  const Router& router_;
  Shared& shared_;
  Port port_;
  std::vector<std::vector<std::byte>> spare_;
};

Relay::Relay(std::vector<Descriptor> tunnels, const Router& router, const WireShape& shape,
             const std::vector<int>& cpus)
    : count_(tunnels.size()) {
  void* memory = mmap(nullptr, count_ * sizeof(Shared), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw_errno("map the relay's counters");
  shared_ = static_cast<Shared*>(memory);
  std::uninitialized_value_construct_n(shared_, count_);

  // Nothing may unwind the new process into its owner's code.
  const auto carry = [&](pid_t owner) noexcept {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != owner) _exit(0);
    for (size_t i = 0; i < count_; ++i) {
      std::thread([&, i] {
        Carrier(i, tunnels, router, shape, shared_[i])
            .run(cpus.empty() ? std::nullopt : std::optional(cpus[i]));
      }).detach();
    }
    for (;;) pause();
  };
  const pid_t owner = getpid();
  pid_ = fork();
  if (pid_ == 0) carry(owner);
  if (pid_ < 0) {
    munmap(shared_, count_ * sizeof(Shared));
    throw_errno("start the relay");
  }
}

Relay::~Relay() {
  // Once anybody has reaped the process, its number may be another's.
  if (waitpid(pid_, nullptr, WNOHANG) == 0) {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }
  munmap(shared_, count_ * sizeof(Shared));
}

WireTraffic Relay::traffic(size_t tunnel) const {
  const Shared& shared = shared_[tunnel];
  return {shared.packets, shared.bytes, shared.bulk_flows};
}

void Relay::hold(size_t tunnel, bool held) { shared_[tunnel].held = held; }

void Relay::spin(bool spinning) {
  for (Shared& shared : std::span(shared_, count_)) shared.spinning = spinning;
}

}  // namespace weft
