#include "cable.h"

#include <netinet/in.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

namespace shim {
namespace {

using namespace std::chrono_literals;

sockaddr_in socket_address(const Name& name) {
  return {.sin_family = AF_INET, .sin_port = name.port, .sin_addr = {name.host}};
}

// tcp answers -FI_EAGAIN alike for a peer that is not polling and for one that is gone.
bool is_gone(const Name& peer) {
  const int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const timeval patience{.tv_usec = 2000};
  setsockopt(probe, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  const sockaddr_in address = socket_address(peer);
  const bool refused =
      connect(probe, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 &&
      errno == ECONNREFUSED;
  close(probe);
  return refused;
}

bool is_bound_to(int descriptor, const Name& name) {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  int type = 0;
  socklen_t type_size = sizeof type;
  return getsockname(descriptor, reinterpret_cast<sockaddr*>(&address), &size) == 0 &&
         address.sin_family == AF_INET && address.sin_addr.s_addr == name.host &&
         address.sin_port == name.port &&
         getsockopt(descriptor, SOL_SOCKET, SO_TYPE, &type, &type_size) == 0 && type == SOCK_STREAM;
}

// Shuts down an endpoint's listener and the sockets that it has accepted, and gives the latter.
std::vector<int> shut_down_sockets(const Name& name) {
  std::vector<int> accepted;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    const int descriptor = std::stoi(entry.path().filename());
    if (!is_bound_to(descriptor, name)) continue;
    int listens = 0;
    socklen_t size = sizeof listens;
    getsockopt(descriptor, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size);
    if (listens == 0) accepted.push_back(descriptor);
    shutdown(descriptor, SHUT_RDWR);
  }
  return accepted;
}

}  // namespace

Packet::Packet(const Header& header, size_t payload) : bytes_(sizeof header + payload) {
  std::memcpy(bytes_.data(), &header, sizeof header);
}

Header Packet::header() const {
  Header header;
  std::memcpy(static_cast<void*>(&header), bytes_.data(), sizeof header);
  return header;
}

// A NIC would have sent its last acknowledgements long ago.
Cable::~Cable() {
  if (name_.port == 0) return;
  const auto busy = [](const auto& peer) { return !peer.second.packets.empty(); };
  const auto deadline = Clock::now() + 20ms;
  while (Clock::now() < deadline) {
    poll();
    if (std::none_of(peers_.begin(), peers_.end(), busy)) break;
    sched_yield();
  }
  // tcp forgets a socket that it has accepted but not yet been greeted on, whose next byte then
  // leads it into freed memory. So it must see every socket end before its endpoint closes.
  std::vector<int> accepted = shut_down_sockets(name_);
  const auto limit = Clock::now() + 100ms;
  for (int polls = 0; !accepted.empty() && (polls < 4096 || Clock::now() < limit); ++polls) {
    poll();
    std::erase_if(accepted, [&](int descriptor) { return !is_bound_to(descriptor, name_); });
  }
}

int Cable::open(fid_domain* domain, fi_info* tcp) {
  fi_cq_attr queue{.size = 1024, .format = FI_CQ_FORMAT_MSG};
  fi_av_attr table{.type = FI_AV_TABLE};
  int error =
      real::open(queue_, [&](auto out) { return fi_cq_open(domain, &queue, out, nullptr); });
  const auto then = [&](auto step) { error = error != 0 ? error : step(); };
  then([&] {
    return real::open(table_, [&](auto out) { return fi_av_open(domain, &table, out, nullptr); });
  });
  then([&] {
    return real::open(endpoint_, [&](auto out) { return fi_endpoint(domain, tcp, out, nullptr); });
  });
  then([&] { return fi_ep_bind(endpoint_.get(), &table_->fid, 0); });
  then([&] { return fi_ep_bind(endpoint_.get(), &queue_->fid, FI_TRANSMIT | FI_RECV); });
  then([&] { return fi_enable(endpoint_.get()); });
  sockaddr_in address{};
  size_t size = sizeof address;
  then([&] { return fi_getname(&endpoint_->fid, &address, &size); });
  if (error != 0) return error;

  name_ = {address.sin_addr.s_addr, address.sin_port,
           static_cast<uint16_t>(Clock::now().time_since_epoch().count())};
  inboxes_.reset(new std::byte[inbox_count * inbox_size]);
  for (size_t i = 0; i < inbox_count; ++i) post_inbox(&inboxes_[i * inbox_size]);
  return 0;
}

void Cable::post_inbox(std::byte* inbox) {
  const ssize_t error = fi_recv(endpoint_.get(), inbox, inbox_size, nullptr, FI_ADDR_UNSPEC, inbox);
  require(error == 0, "tcp refused a receive: {}", fi_strerror(-error));
}

void Cable::send(Packet packet) {
  const Name name = packet.header().to;
  Peer& peer = peers_[name];
  peer.packets.push_back(std::move(packet));
  post_packets(name, peer);
}

void Cable::post_packets(const Name& name, Peer& peer) {
  if (peer.failed || peer.posted == peer.packets.size() || Clock::now() < peer.next_try) return;
  if (peer.address == FI_ADDR_NOTAVAIL) {
    const sockaddr_in address = socket_address(name);
    peer.failed = fi_av_insert(table_.get(), &address, 1, &peer.address, 0, nullptr) != 1;
  }
  while (!peer.failed && peer.posted < std::min(window, peer.packets.size())) {
    const std::span bytes = peer.packets[peer.posted].bytes();
    const ssize_t error =
        fi_send(endpoint_.get(), bytes.data(), bytes.size(), nullptr, peer.address, &peer);
    if (error == 0) {
      ++peer.posted;
      peer.refused_since = {};
      continue;
    }
    const auto now = Clock::now();
    if (peer.refused_since == Clock::time_point()) peer.refused_since = now;
    const bool long_refused = now - peer.refused_since > 100ms;
    peer.next_try = now + (long_refused ? 10ms : 200us);
    peer.failed = error != -FI_EAGAIN || (long_refused && is_gone(name));
    return;
  }
}

bool Cable::read_completion(News& news) {
  fi_cq_err_entry entry{};
  ssize_t read = fi_cq_read(queue_.get(), &entry, 1);
  if (read == -FI_EAVAIL) read = fi_cq_readerr(queue_.get(), &entry, 0);
  if (read != 1) return false;
  auto* inbox = static_cast<std::byte*>(entry.op_context);
  if (inbox >= inboxes_.get() && inbox < inboxes_.get() + inbox_count * inbox_size) {
    if (entry.err == 0 && entry.len >= sizeof(Header)) {
      news.packets.emplace_back(std::span(inbox, entry.len));
    }
    post_inbox(inbox);
  } else if (auto* peer = static_cast<Peer*>(entry.op_context)) {
    peer->packets.pop_front();
    --peer->posted;
    peer->failed |= entry.err != 0;
  }
  return true;
}

Cable::News Cable::poll() {
  News news;
  while (news.packets.size() < 4 * inbox_count && read_completion(news)) {
  }
  for (auto each = peers_.begin(); each != peers_.end();) {
    auto& [name, peer] = *each;
    post_packets(name, peer);
    if (peer.failed && peer.posted == 0) {
      news.gone.push_back(name);
      each = peers_.erase(each);
    } else {
      ++each;
    }
  }
  return news;
}

}  // namespace shim
