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
  auto end = std::make_unique<End>(peer_, pools_, last_id_, std::forward<Arguments>(arguments)...);
  End& result = *end;
  connections_.emplace(last_id_, std::move(end));
  return result;
}

Sender& Connections::connect(uint64_t listener) {
  Sender& sender = add<Sender>(sent_early_, listener);
  if (peer_.failed()) sender.fail(Status::remote_error, "");
  return sender;
}

void Connections::remove(Connection& connection) {
  if (connection.lingers()) return removed_.push_back(&connection);
  connections_.erase(connection.id());
}

void Connections::check(Time now) {
  std::erase_if(removed_, [&](const Connection* connection) {
    return !connection->lingers() && connections_.erase(connection->id()) > 0;
  });
  if (sent_early_.used() > EarlyBudget::limit(peer_.agreement(), 0)) {
    Parcels::of(peer_).credit.note_use(now);
  }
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
  if (found == connections_.end()) return nullptr;
  Connection& connection = *found->second;
  return !connection.failed() || connection.lingers() ? &connection : nullptr;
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
    case wire::Type::piece: return wire::deliver(body, *this, &Connections::on_piece);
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
  const auto sender = static_cast<uint32_t>(open.sender);
  const auto found = listeners_.find(open.listener);
  if (found == listeners_.end() || found->second.arrivals.size() == Listener::backlog) {
    peer_.stream().append(wire::Close{sender, wire::Close::Reason::no_listener});
  } else if (!peer_.disagreement().empty()) {
    found->second.refusal = peer_.disagreement();
    peer_.stream().append(wire::Close{sender, wire::Close::Reason::disagreement});
    peer_.mark_must_deliver();
  } else {
    found->second.arrivals.push_back(
        &add<Receiver>(account_, sender, carrier_for(peer_.agreement()).receiving));
  }
}

bool Connections::on_opened(const wire::Opened& opened) {
  Connection* connection = find(opened.connection);
  if (connection == nullptr) {
    peer_.stream().append(wire::Close{opened.receiver});
    return true;
  }
  return connection->side() == Connection::Side::sender &&
         static_cast<Sender*>(connection)
             ->on_opened(opened, carrier_for(peer_.agreement()).sending);
}

// The parcel of a connection that has ended is claimed all the same, and so freed.
[[gnu::noinline]] bool Connections::on_piece(const wire::Piece& piece, Bytes tail) {
  ParcelClaim parcel = tail.empty() ? Parcels::of(peer_).receiver.claim(piece.parcel) : nullptr;
  Connection* connection = find(piece.connection);
  if (peer_.failed() || connection == nullptr) return true;
  return connection->side() == Connection::Side::receiver &&
         static_cast<Receiver*>(connection)->on_piece(piece, std::move(parcel), tail);
}

void Connections::on_close(const wire::Close& close) {
  peer_.stream().acknowledge_soon();  // the peer may be waiting for that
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
