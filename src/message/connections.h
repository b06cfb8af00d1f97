// The connections to one peer. It hands each record to the one that it names.
#pragma once

#include <unordered_map>

#include "message/carriers.h"
#include "message/listeners.h"

namespace weft {

// The device's lock guards it.
class Connections final : public Service {
 public:
  Connections(Peer& peer, Pools& pools, Listeners& listeners)
      : peer_(peer), pools_(pools), listeners_(listeners) {}
  // No link may be left that could touch a buffer.
  ~Connections() override;

  static Connections& of(const Peer& peer) {
    return static_cast<Connections&>(peer.service(wire::Layer::message));
  }

  Sender& connect(uint64_t listener);
  // It has been aborted, and has dropped its transfers. If it lingers, it ends later.
  void remove(Connection& connection);
  // One with an open request in `region`, if there is any.
  Connection* find_user(const Region& region) const;

  bool on_record(const wire::Record& record) override;
  void resend_keys() override;
  void confirm_landed() override;
  void check(Time now) override;
  void on_peer_failed(Status status) override;
  bool unused() const override { return connections_.size() == removed_.size(); }

 private:
  void on_open(const wire::Open& open);
  bool on_opened(const wire::Opened& opened);
  bool on_piece(const wire::Piece& piece, wire::Bytes tail);
  void on_close(const wire::Close& close);
  Connection* find(uint32_t id) const;
  template <class End, class Body>
  bool deliver(wire::Bytes body, bool (End::*handler)(const Body&, wire::Bytes));
  template <class End, class... Arguments>
  End& add(Arguments&&... arguments);
  template <class Call>
  void for_each_receiver(Call call);

  Peer& peer_;
  Pools& pools_;
  EarlyBudget sent_early_;
  Receiver::Account account_;
  Listeners& listeners_;
  std::unordered_map<uint32_t, std::unique_ptr<Connection>> connections_;
  std::vector<Connection*> removed_;   // they linger
  uint32_t last_id_ = UINT32_MAX - 2;  // it wraps early, so that every test covers that
};

}  // namespace weft
