// A CollNet group's connections: ordinary ones of a device, both ways to each neighbour that the
// schedule names.
#pragma once

#include <map>

#include "base/pages.h"
#include "collective/mesh.h"
#include "collective/schedule.h"
#include "device/device.h"

namespace weft {

class DeviceMesh final : public collective::Mesh {
 public:
  // Every host calls this at once. `handles` has one for each host.
  DeviceMesh(Device& device, uint64_t context, std::span<const Handle> handles,
             const collective::Schedule& schedule, size_t memory_size);

  // Every message must lie in this.
  std::byte* memory() const { return memory_.data() + own_memory; }

  Transfer* send(size_t host, std::span<std::byte> message) override;
  Transfer* receive(size_t host, std::span<std::byte> room) override;
  std::optional<size_t> test(Transfer& transfer) override;
  void abandon(const Error& failure) override;
  std::string name(size_t host) const override;

  // The longest to any neighbour.
  Time round_trip() const;
  // Calls `over` until it is true, and throws once that has taken WEFT_PEER_TIMEOUT.
  void await(const char* what, const std::function<bool()>& over) const;

 private:
  struct Close {
    void operator()(Connection* connection) const;
  };

  struct End {
    End(Connection& made, const Pages& memory);

    Sender& sender() const { return static_cast<Sender&>(*connection); }
    Receiver& receiver() const { return static_cast<Receiver&>(*connection); }

    std::unique_ptr<Connection, Close> connection;
    Region* region;
  };

  // The start of the memory is for the notices of a failure.
  static constexpr size_t own_memory = 4096;

  std::vector<End> connect(uint64_t context, std::span<const Handle> handles);
  void introduce(std::vector<End> callers);
  Transfer* receive(const End& end, std::span<std::byte> room);
  void require(Status status, const Connection& connection) const;
  std::optional<Error> notice_from(const Peer& peer) const;

  Device& device_;
  const collective::Schedule& schedule_;
  const Pages memory_;
  std::map<size_t, End> senders_;  // by host
  std::map<size_t, End> receivers_;
};

}  // namespace weft
