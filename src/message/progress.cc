#include "message/progress.h"

namespace weft {
namespace {

bool is_done(const Request& request) {
  if (request.kind == Request::Kind::receive) {
    return static_cast<const Receive&>(request).unfilled == 0;
  }
  if (request.kind == Request::Kind::send) {
    return static_cast<Sender&>(request.connection).done(static_cast<const Send&>(request));
  }
  return static_cast<Receiver&>(request.connection).done(static_cast<const Flush&>(request));
}

void retire(Request& request, int* sizes) {
  if (request.kind == Request::Kind::receive) {
    auto& receive = static_cast<Receive&>(request);
    for (unsigned i = 0; sizes != nullptr && i < receive.count; ++i) sizes[i] = receive.sizes[i];
    static_cast<Receiver&>(request.connection).retire(receive);
  } else if (request.kind == Request::Kind::send) {
    auto& send = static_cast<Send&>(request);
    if (sizes != nullptr) *sizes = static_cast<int>(send.size);
    static_cast<Sender&>(request.connection).retire(send);
  } else {
    static_cast<Receiver&>(request.connection).retire(static_cast<Flush&>(request));
  }
}

// NCCL tests a small send when it has no more to post, so that one need not wait for the others.
bool may_work_for(Request& request, const Batching& batching) {
  return !batching.should_yield(request.news_seen) ||
         (request.kind == Request::Kind::send && static_cast<Send&>(request).finished);
}

// Some requests of a connection that has failed wait only for their own lane: a flush, a send whose
// every chunk was confirmed, and a receive whose messages have all come in the stream.
bool may_yet_finish(const Request& request) {
  if (request.kind == Request::Kind::flush) {
    return !static_cast<const Receiver&>(request.connection).has_failed_flush();
  }
  if (request.kind == Request::Kind::receive) {
    return static_cast<const Receive&>(request).unarrived == 0;
  }
  const auto& send = static_cast<const Send&>(request);
  if (!send.parcels.empty()) return !send.finished && send.has_arrived();
  return !send.finished && send.chunk_count > 0 && send.confirmed == send.chunk_count;
}

}  // namespace

Status post_send(Peers& peers, Sender& sender, const Buffer& buffer, Request*& request) {
  const Status status = sender.post(buffer, request);
  peers.acks().on_request();
  if (request == nullptr || peers.batching().goes_alone(true)) peers.send_all();
  return status;
}

Status post_receive(Peers& peers, Receiver& receiver, std::span<const Buffer> buffers,
                    Request*& request) {
  const Status status = receiver.post(buffers, request);
  peers.acks().on_request();
  if (peers.batching().goes_alone(false)) peers.send_all();
  return status;
}

// A request that is done is reported before anything else is sent, since the GPU is waiting for it.
// What is left unsent goes with the next call, unless none is certain to come.
Status test_request(Peers& peers, Request& request, bool& done, int* sizes) {
  Connection& connection = request.connection;
  done = is_done(request);
  if (!done && may_work_for(request, peers.batching())) {
    peers.batching().end_pass();
    if (request.kind == Request::Kind::send) connection.stream().read_ring();
    peers.send_due();
    done = is_done(request);
    if (!done && peers.poll()) {
      done = is_done(request);
      if (!done && peers.batching().sends_after_poll()) peers.send_due();
      if (!done || request.kind == Request::Kind::send) peers.acks().on_poll();
    } else if (!done) {
      peers.acks().on_poll();
      if (request.kind == Request::Kind::send) {
        static_cast<Sender&>(connection).on_idle(static_cast<Send&>(request));
      }
    }
  }
  if (!done && request.kind == Request::Kind::send && static_cast<Send&>(request).packed) {
    static_cast<Sender&>(connection).advance(static_cast<Send&>(request));
    done = is_done(request);
  }
  if (!done) {
    return !connection.failed() || may_yet_finish(request) ? Status::success : connection.report();
  }
  retire(request, sizes);
  if (connection.pools().open_requests == 0) peers.send_all();
  return Status::success;
}

}  // namespace weft
