// The process's listeners for connected endpoints: one on each NIC, whatever the number of peers,
// links and shards.
//
// A caller has to give a token that was made for it. Until then the provider reads nothing from it
// but its request, so a stranger cannot reach the code that parses transfers.
#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "base/clock.h"
#include "fabric/domain.h"
#include "host/descriptor.h"
#include "host/private_descriptor.h"

namespace weft {

// A caller's request. The caller is turned away unless a StreamEndpoint accepts it.
class StreamCall {
 public:
  StreamCall(fid_pep& listener, OwnedInfo info, PrivateDescriptor socket, uint64_t token)
      : listener_(&listener), info_(std::move(info)), socket_(std::move(socket)), token_(token) {}
  StreamCall(StreamCall&&) = default;
  ~StreamCall();

  uint64_t token() const { return token_; }
  fi_info& info() const { return *info_; }
  PrivateDescriptor take_socket() { return std::move(socket_); }
  void mark_accepted() { info_.reset(); }

 private:
  fid_pep* listener_;
  OwnedInfo info_;
  PrivateDescriptor socket_;
  uint64_t token_;
};

// Any thread may call it. It must outlive its calls.
class StreamListeners {
 public:
  StreamListeners();
  ~StreamListeners();

  // Lets one caller in with `token`, and returns the address that it has to dial. A `bound`
  // listener keeps to its NIC (host/egress.h). Throws if the listener will not open.
  Address expect(const Nic& nic, bool bound, uint64_t token, const void* callee);
  void forget(uint64_t token);
  std::list<StreamCall> take_calls(const void* callee);

  // For the monitor, which waits on the descriptor. `serve` returns whether a call has come.
  int descriptor() const { return epoll_.get(); }
  bool serve();
  // Whether `serve` has work that the descriptor will not announce.
  bool needs_service() const { return needs_service_; }

 private:
  class Listener;

  Descriptor epoll_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Listener>> listeners_;
  std::unordered_map<uint64_t, const void*> callees_;  // by the token that each expects
  std::unordered_map<const void*, std::list<StreamCall>> calls_;
  std::atomic<bool> has_calls_ = false;
  std::atomic<bool> needs_service_ = false;
};

}  // namespace weft
