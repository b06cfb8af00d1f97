#include "network.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace softefa {
namespace {

constexpr uint32_t most_hosts = 32;

// The file is sparse: only what is used takes memory.
struct Network {
  bool made;
  pthread_mutex_t mutex;
  Wire wire;
  pid_t processes[most_hosts];
  Host hosts[most_hosts];
};

void make(Network& network) {
  pthread_mutexattr_t kind;
  pthread_mutexattr_init(&kind);
  pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);  // its holder may be killed
  pthread_mutex_init(&network.mutex, &kind);
  network.wire = initial_wire();
  network.made = true;
}

Network& map_network() {
  const int file = open("/dev/shm/softefa/network", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (file < 0 || flock(file, LOCK_EX) != 0 || ftruncate(file, sizeof(Network)) != 0) {
    abort_with("there is no network: start the program with tests/softefa/run");
  }
  void* memory = mmap(nullptr, sizeof(Network), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (memory == MAP_FAILED) abort_with("the network cannot be mapped");
  madvise(memory, sizeof(Network), MADV_DONTDUMP);
  auto& network = *static_cast<Network*>(memory);
  if (!network.made) make(network);
  flock(file, LOCK_UN);
  close(file);
  return network;
}

Network& network() {
  static Network& mapped = map_network();
  return mapped;
}

Host* own = nullptr;

Host& claim_host() {
  [[maybe_unused]] static const int once = pthread_atfork(nullptr, nullptr, [] { own = nullptr; });
  auto& processes = network().processes;
  pid_t* slot = std::ranges::find_if_not(processes, is_alive);
  if (slot == std::end(processes)) abort_with("too many processes use the device");
  Host& host = network().hosts[slot - processes];
  if (madvise(&host, sizeof host, MADV_REMOVE) != 0) abort_with("a host cannot be cleared");
  *slot = host.process = getpid();
  return host;
}

}  // namespace

ibv_gid gid_of(Port port) {
  ibv_gid gid{.raw = {0xfe, 0x80}};
  std::memcpy(&gid.global.interface_id, &port, sizeof port);
  return gid;
}

Port port_of(const ibv_gid& gid) {
  Port port;
  std::memcpy(&port, &gid.global.interface_id, sizeof port);
  return port;
}

uint16_t Host::handle_for(uint32_t domain, Port peer) const {
  const Handle* found = std::ranges::find_if(
      handles, [&](const Handle& each) { return each.domain == domain && each.peer == peer; });
  return found == std::end(handles) ? no_handle : found - handles;
}

bool Host::permits(uint32_t domain, const ibv_sge& piece, uint32_t access) const {
  const Key& key = keys[piece.lkey % most_keys];
  return key.value == piece.lkey && key.domain == domain && (key.access & access) == access &&
         piece.addr >= key.address && piece.length <= key.length &&
         piece.addr - key.address <= key.length - piece.length;
}

void Host::complete(uint16_t ring, const Completion& completion) {
  if (rings[ring].full()) abort_with("a completion queue overran in " + std::to_string(process));
  rings[ring].push(completion);
}

// The wait is timed because a wake-up is lost if the thread that it went to is then stopped.
Lock::Lock() {
  pthread_mutex_t& mutex = network().mutex;
  int result = pthread_mutex_trylock(&mutex);
  while (result == EBUSY || result == ETIMEDOUT) {
    const auto end = std::chrono::system_clock::now().time_since_epoch() + Micros(5000);
    const timespec until{end / std::chrono::seconds(1), (end % std::chrono::seconds(1)).count()};
    result = pthread_mutex_timedlock(&mutex, &until);
  }
  if (result == EOWNERDEAD) pthread_mutex_consistent(&mutex);
}

Lock::~Lock() { pthread_mutex_unlock(&network().mutex); }

Wire& wire() { return network().wire; }

Host& own_host() {
  if (own == nullptr) own = &claim_host();
  return *own;
}

Port own_port(uint16_t nic) {
  return {own_host().process, static_cast<uint16_t>(&own_host() - network().hosts), nic};
}

Host* host_at(Port port) {
  if (port.host >= most_hosts || port.nic >= most_nics) return nullptr;
  const bool lives = network().processes[port.host] == port.process && is_alive(port.process);
  return lives ? &network().hosts[port.host] : nullptr;
}

Host* host_of(pid_t process) {
  const auto& processes = network().processes;
  const auto host = static_cast<uint16_t>(std::ranges::find(processes, process) - processes);
  return host_at({process, host, 0});
}

// A zombie passes kill(pid, 0), but has no memory left in which a read could fault.
bool is_alive(pid_t process) {
  char byte = 0;
  const iovec ours{&byte, 1};
  const iovec theirs{nullptr, 1};
  return process != 0 &&
         (process_vm_readv(process, &ours, 1, &theirs, 1, 0) == 1 || errno != ESRCH);
}

}  // namespace softefa
