#include "plugin/device_mesh.h"

#include <thread>

#include "plugin/guard.h"

namespace weft {
namespace {

// Why a host has abandoned the mesh. With a tag of its own it passes any data that is waiting, and
// it is small enough to need no grant. So it has arrived by the time the connections close.
struct FailureNotice {
  Status status;
  std::array<char, 1020> cause;
};

constexpr int data_tag = 0;
constexpr int notice_tag = 1;

}  // namespace

void DeviceMesh::Close::operator()(Connection* connection) const {
  guarded("close", [&] { device_of(*connection).close(*connection); });
}

DeviceMesh::End::End(Connection& made, const Pages& memory)
    : connection(&made),
      region(&device_of(made).register_memory(made, {{memory.data(), memory.size()}})) {}

DeviceMesh::DeviceMesh(Device& device, uint64_t context, std::span<const Handle> handles,
                       const collective::Schedule& schedule, size_t memory_size)
    : device_(device), schedule_(schedule), memory_(own_memory + memory_size) {
  introduce(connect(context, handles));
}

// ---- Set-up

// Returns the connections that the neighbours have made, which do not yet say whose they are.
std::vector<DeviceMesh::End> DeviceMesh::connect(uint64_t context,
                                                 std::span<const Handle> handles) {
  const std::vector<size_t> neighbours = schedule_.neighbours();
  std::vector<End> callers;
  await("connect", [&] {
    for (const size_t host : neighbours) {
      if (senders_.contains(host)) continue;
      Sender* const sender = device_.connect(context, handles[host], -1);
      if (sender != nullptr) senders_.try_emplace(host, *sender, memory_);
    }
    while (callers.size() < neighbours.size()) {
      Receiver* const receiver = device_.accept(handles[schedule_.host].listener);
      if (receiver == nullptr) return false;
      callers.emplace_back(*receiver, memory_);
    }
    return senders_.size() == neighbours.size();
  });
  return callers;
}

// The first message on each connection is its sender's number.
void DeviceMesh::introduce(std::vector<End> callers) {
  const std::span numbers(reinterpret_cast<uint64_t*>(memory()), callers.size() + 1);
  const auto bytes_at = [&](size_t i) { return std::as_writable_bytes(numbers.subspan(i, 1)); };
  std::vector<Transfer*> open;
  const auto post = [&](auto call) {
    open.push_back(nullptr);
    await("make room", [&] { return (open.back() = call()) != nullptr; });
  };
  std::ranges::fill(numbers, schedule_.host);
  const std::vector<size_t> neighbours = schedule_.neighbours();
  for (size_t i = 0; i < neighbours.size(); ++i) {
    post([&] { return send(neighbours[i], bytes_at(neighbours.size())); });
    post([&] { return receive(callers[i], bytes_at(i)); });
  }
  await("say who they are", [&] {
    std::erase_if(open, [&](Transfer* transfer) { return test(*transfer).has_value(); });
    return open.empty();
  });

  if (!std::ranges::is_permutation(neighbours, numbers.first(callers.size()))) {
    throw Error(Status::invalid_usage, "The hosts were not all given the same list of handles");
  }
  for (size_t i = 0; i < callers.size(); ++i) receivers_.emplace(numbers[i], std::move(callers[i]));
}

void DeviceMesh::await(const char* what, const std::function<bool()>& over) const {
  const Time timeout = device_.settings().peer_timeout;
  for (const Time start = steady_time(); !over();) {
    const Time waited = steady_time() - start;
    if (timeout > Time{} && waited > timeout) {
      throw Error(Status::remote_error,
                  "The other hosts did not {} within {} s (WEFT_PEER_TIMEOUT)", what, waited / 1s);
    }
    if (waited > 200us) std::this_thread::sleep_for(std::min<Time>(waited / 16, 1ms));
  }
}

Time DeviceMesh::round_trip() const {
  const Device::Lock lock(device_.mutex());
  Time longest{};
  for (const auto& [host, end] : senders_) {
    for (Link* lead : end.connection->peer().leads()) {
      lead->count_sent_bytes();
      longest = std::max(longest, lead->path().estimate.round_trip());
    }
  }
  return longest;
}

// ---- Messages

collective::Mesh::Transfer* DeviceMesh::send(size_t host, std::span<std::byte> message) {
  const End& end = senders_.at(host);
  const Buffer buffer{message.data(), message.size(), data_tag, end.region};
  Request* request = nullptr;
  require(device_.send(end.sender(), buffer, request), end.sender());
  return reinterpret_cast<Transfer*>(request);
}

collective::Mesh::Transfer* DeviceMesh::receive(size_t host, std::span<std::byte> room) {
  return receive(receivers_.at(host), room);
}

collective::Mesh::Transfer* DeviceMesh::receive(const End& end, std::span<std::byte> room) {
  const Buffer buffer{room.data(), room.size(), data_tag, end.region};
  Request* request = nullptr;
  require(device_.receive(end.receiver(), {&buffer, 1}, request), end.receiver());
  return reinterpret_cast<Transfer*>(request);
}

std::optional<size_t> DeviceMesh::test(Transfer& transfer) {
  auto& request = reinterpret_cast<Request&>(transfer);
  const Connection& connection = request.connection;
  bool done = false;
  int size = 0;
  require(device_.test(request, done, &size), connection);
  return done ? std::optional<size_t>(size) : std::nullopt;
}

// ---- Failure

void DeviceMesh::require(Status status, const Connection& connection) const {
  if (status == Status::success) return;
  const Device::Lock lock(device_.mutex());
  throw notice_from(connection.peer()).value_or(Error(status, "{}", connection.failure().what()));
}

// The caller holds the device's lock. A receive that finds no notice stays open until the mesh
// ends.
std::optional<Error> DeviceMesh::notice_from(const Peer& peer) const {
  auto& notice = *new (memory_.data()) FailureNotice{};
  Peers& peers = device_.stack().peers;
  for (const auto& [host, end] : receivers_) {
    if (&end.connection->peer() != &peer) continue;
    const Buffer buffer{memory_.data(), sizeof notice, notice_tag, end.region};
    Request* request = nullptr;
    bool done = false;
    post_receive(peers, end.receiver(), {&buffer, 1}, request);
    if (request != nullptr) test_request(peers, *request, done, nullptr);
    if (!done) continue;
    return Error(notice.status == Status::invalid_usage ? notice.status : Status::remote_error,
                 "{}", printable(wire::stored_text(notice.cause)));
  }
  return std::nullopt;
}

void DeviceMesh::abandon(const Error& failure) {
  static_assert(2 * sizeof(FailureNotice) <= own_memory);
  std::byte* const place = memory_.data() + sizeof(FailureNotice);
  auto& notice = *new (place) FailureNotice{failure.status()};
  wire::store_text(notice.cause, failure.what());
  for (const auto& [host, end] : senders_) {
    Request* request = nullptr;
    device_.send(end.sender(), {place, sizeof notice, notice_tag, end.region}, request);
  }
  senders_.clear();
  receivers_.clear();
}

std::string DeviceMesh::name(size_t host) const {
  if (host == schedule_.host) return own_identity().text();
  const Device::Lock lock(device_.mutex());
  return receivers_.at(host).connection->peer().identity().text();
}

}  // namespace weft
