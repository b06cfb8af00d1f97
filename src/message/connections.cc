#include "message/connections.h"

namespace weft {

using wire::Bytes;
using wire::parse;

Connections::~Connections() {
  for (const auto& [id, connection] : connections_) connection->drop_transfers();
}

template <class End, class... Arguments>
End& Connections::add(Arguments&&... arguments) {
  while (++last_id_ == 0 || connections_.contains(last_id_)) {
  }
  auto end = std::make_unique<End>(common_, last_id_, std::forward<Arguments>(arguments)...);
  End& result = *end;
  connections_.emplace(last_id_, std::move(end));
  return result;
}

Sender& Connections::connect(uint64_t listener) {
  Sender& sender = add<Sender>(listener);
  if (common_.peer.failed()) sender.fail(Status::remote_error, "");
  return sender;
}

Connection* Connections::find_user(const Region& region) const {
  for (const auto& [id, connection] : connections_) {
    if (connection->uses(region)) return connection.get();
  }
  return nullptr;
}

// Null for one that has ended: its records have crossed the news of that, and are dropped.
inline Connection* Connections::find(uint32_t id) const {
  const auto found = connections_.find(id);
  return found == connections_.end() || found->second->failed() ? nullptr : found->second.get();
}

template <class End, class Body>
inline bool Connections::deliver(Bytes body, bool (End::*handler)(const Body&, Bytes)) {
  return parse<Body>(body, [&](const Body& record, Bytes tail) {
    Connection* connection = find(record.connection);
    if (connection == nullptr) return true;
    const bool is_sender = connection->side() == Connection::Side::sender;
    return is_sender == std::is_same_v<End, Sender> &&
           (static_cast<End&>(*connection).*handler)(record, tail);
  });
}

[[gnu::flatten]] bool Connections::on_record(const wire::Record& record) {
  const Bytes body = record.body;
  switch (record.type) {
    case wire::Type::grant: return deliver(body, &Sender::on_grant);
    case wire::Type::landed: return deliver(body, &Sender::on_landed);
    case wire::Type::filled: return deliver(body, &Sender::on_filled);
    case wire::Type::posted: return deliver(body, &Sender::on_posted);
    case wire::Type::rekey: return deliver(body, &Sender::on_rekey);
    case wire::Type::eager: return deliver(body, &Receiver::on_eager);
    case wire::Type::ask: return deliver(body, &Receiver::on_ask);
    case wire::Type::size: return deliver(body, &Receiver::on_size);
    case wire::Type::open:
      return parse<wire::Open>(body, [&](const auto& open, Bytes) { return on_open(open), true; });
    case wire::Type::opened:
      return parse<wire::Opened>(body,
                                 [&](const auto& opened, Bytes) { return on_opened(opened); });
    case wire::Type::close:
      return parse<wire::Close>(body,
                                [&](const auto& close, Bytes) { return on_close(close), true; });
    default: return false;
  }
}

void Connections::on_open(const wire::Open& open) {
  Peer& peer = common_.peer;
  const auto sender = static_cast<uint32_t>(open.sender);
  const auto found = listeners_.find(open.listener);
  if (found == listeners_.end() || found->second.arrivals.size() == Listener::backlog) {
    peer.stream().append(wire::Close{sender, wire::Close::Reason::no_listener});
  } else if (!peer.disagreement().empty()) {
    found->second.refusal = peer.disagreement();
    peer.stream().append(wire::Close{sender, wire::Close::Reason::disagreement});
    peer.mark_must_deliver();
  } else {
    found->second.arrivals.push_back(
        &add<Receiver>(sender, carrier_for(peer.agreement()).receiving));
  }
}

bool Connections::on_opened(const wire::Opened& opened) {
  Connection* connection = find(opened.connection);
  if (connection == nullptr) {
    common_.peer.stream().append(wire::Close{opened.receiver});
    return true;
  }
  return connection->side() == Connection::Side::sender &&
         static_cast<Sender*>(connection)
             ->on_opened(opened, carrier_for(common_.peer.agreement()).sending);
}

void Connections::on_close(const wire::Close& close) {
  common_.peer.stream().acknowledge_soon();  // the peer may be waiting for that
  const auto found = connections_.find(close.connection);
  if (found != connections_.end()) found->second->on_close(close);
}

template <class Call>
void Connections::for_each_receiver(Call call) {
  for (const auto& [id, connection] : connections_) {
    if (connection->side() == Connection::Side::receiver) call(static_cast<Receiver&>(*connection));
  }
}

void Connections::resend_keys() {
  for_each_receiver([](Receiver& receiver) { receiver.resend_keys(); });
}

void Connections::confirm_landed() {
  for_each_receiver([](Receiver& receiver) { receiver.confirm_landed(); });
}

void Connections::on_peer_failed(Status status) {
  for (const auto& [id, connection] : connections_) connection->fail(status, "");
}

}  // namespace weft
