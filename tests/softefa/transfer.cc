#include "transfer.h"

#include <sys/uio.h>

#include <algorithm>
#include <cstdlib>

namespace softefa {
namespace {

// An RDMA moves at most this much in a turn, so that a key or a process can die in its middle.
constexpr uint32_t slice = 256 << 10;

iovec range(uint64_t address, size_t length) { return {reinterpret_cast<void*>(address), length}; }

// False if the target has died meanwhile.
bool copy(const Request& request, std::span<const iovec> ours, std::span<const iovec> theirs,
          ssize_t length) {
  const auto call = request.is_read() ? process_vm_readv : process_vm_writev;
  const pid_t target = request.peer.process;
  if (call(target, ours.data(), ours.size(), theirs.data(), theirs.size(), 0) == length)
    return true;
  // A real NIC would use the pinned pages, which the program has given up.
  if (is_alive(target)) abort_with("registered memory was unmapped under a transfer");
  return false;
}

// What the receiver finds wrong with its own buffer.
Status check_receive(const Host& target, const QueuePair& queue, uint32_t length) {
  const Receive& receive = queue.receives.front();
  size_t room = 0;
  for (const ibv_sge& piece : std::span(receive.pieces, receive.count)) {
    if (piece.length != 0 && !target.permits(queue.domain, piece, IBV_ACCESS_LOCAL_WRITE)) {
      return Status::bad_local_key;
    }
    room += piece.length;
  }
  return room < length ? Status::bad_local_length : Status::success;
}

bool move_send(Request& request, const Receive& receive) {
  const auto as_range = [](const ibv_sge& piece) { return range(piece.addr, piece.length); };
  iovec ours[send_pieces] = {{request.inlined, request.length}};
  iovec theirs[receive_pieces] = {};
  std::ranges::transform(request.local(), ours, as_range);
  std::ranges::transform(std::span(receive.pieces, receive.count), theirs, as_range);
  return copy(request, ours, theirs, request.length);
}

// How much of its end an RDMA moves first: on a wire that reorders, bytes do not land in order.
uint32_t overtaking_bytes(const Request& request) {
  if (wire().reorder == Micros(0) || request.length == 0 || random() % 2 == 0) return 0;
  const uint64_t unit = machine().whole_128_bytes ? 128 : 8;
  const uint64_t end = request.remote_address + request.length;
  const uint64_t cut = (end - random() % std::min(request.length, slice)) / unit * unit;
  return cut > request.remote_address ? end - cut : 0;
}

// True once all of it has moved.
bool move_slice(Request& request) {
  const uint32_t left = request.length - request.moved_front - request.moved_back;
  const uint32_t back = left == request.length ? overtaking_bytes(request) : 0;
  const uint32_t length = back != 0 ? back : std::min(left, slice);
  const uint32_t offset = back != 0 ? request.length - back : request.moved_front;
  const iovec ours[] = {range(request.pieces[0].addr + offset, length)};
  const iovec theirs[] = {range(request.remote_address + offset, length)};
  if (!copy(request, ours, theirs, length)) return false;
  (back != 0 ? request.moved_back : request.moved_front) += length;
  return length == left;
}

Status check_rdma(const Request& request, const Host& target, const QueuePair& queue) {
  const QueuePair& source = own_host().queues[request.queue];
  if (target.handle_for(queue.domain, own_port(source.nic)) == no_handle) {
    return Status::unknown_peer;
  }
  if (request.has_data() && source.unsolicited != queue.unsolicited) {
    return Status::feature_mismatch;
  }
  const ibv_sge remote{request.remote_address, request.length, request.remote_key};
  const uint32_t access = request.is_read() ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
  return target.permits(queue.domain, remote, access) ? Status::success
                                                      : Status::bad_remote_address;
}

bool takes_receive(const Request& request, const QueuePair& queue) {
  return request.is_send() || (request.has_data() && !queue.unsolicited);
}

void announce(const Request& request, Host& target, QueuePair& queue, Status status) {
  const Port source = own_port(own_host().queues[request.queue].nic);
  Completion arrival{.queue = request.peer_queue,
                     .generation = queue.generation,
                     .opcode = request.is_send() ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM,
                     .status = status,
                     .has_data = request.has_data(),
                     .unsolicited = !takes_receive(request, queue),
                     .length = request.length,
                     .data = request.data,
                     .source = source,
                     .source_queue = static_cast<uint16_t>(request.queue),
                     .source_handle = target.handle_for(queue.domain, source)};
  if (!arrival.unsolicited) {
    arrival.id = queue.receives.front().id;
    queue.receives.pop();
  }
  target.complete(queue.receive_ring, arrival);
}

std::optional<Status> deliver_send(Request& request, Host& target, QueuePair& queue) {
  const Status theirs = check_receive(target, queue, request.length);
  if (theirs == Status::success && !move_send(request, queue.receives.front())) return {};
  announce(request, target, queue, theirs);
  if (theirs == Status::success) return theirs;
  return theirs == Status::bad_local_key ? Status::bad_remote_address : Status::bad_remote_length;
}

std::optional<Status> deliver_rdma(Request& request, Host& target, QueuePair& queue) {
  if (const Status bad = check_rdma(request, target, queue); bad != Status::success) return bad;
  if (!move_slice(request)) return {};
  if (request.has_data()) announce(request, target, queue, Status::success);
  return Status::success;
}

}  // namespace

Status check_locally(const Request& request) {
  const Host& host = own_host();
  if (request.length > (request.is_send() ? largest_send : largest_rdma)) {
    return Status::bad_local_length;
  }
  const uint32_t access = request.is_read() ? IBV_ACCESS_LOCAL_WRITE : 0;
  const bool permitted = std::ranges::all_of(request.local(), [&](const ibv_sge& piece) {
    return host.permits(host.queues[request.queue].domain, piece, access);
  });
  return permitted ? Status::success : Status::bad_local_key;
}

std::optional<Status> deliver(Request& request, Host& target) {
  if (request.peer_queue >= most_queues) return Status::bad_remote_queue;
  QueuePair& queue = target.queues[request.peer_queue];
  if (!queue.ready || queue.nic != request.peer.nic || queue.qkey != request.peer_qkey) {
    return Status::bad_remote_queue;
  }
  if (takes_receive(request, queue) && queue.receives.empty()) return Status::receiver_not_ready;
  return request.is_send() ? deliver_send(request, target, queue)
                           : deliver_rdma(request, target, queue);
}

}  // namespace softefa
