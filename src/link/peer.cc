#include "link/peer.h"

#include "base/log.h"

namespace weft {
namespace {

using wire::Bytes;
using wire::parse;

// The news that a peer has gone can overtake the last of its data.
constexpr Time time_for_last_data = 20ms;
// Without progress, a delivery turns to the sideband after the first, and ends after the second
// even if the peer answers. That covers the failover of the last rail.
constexpr Time spill_timeout = 200ms;
constexpr Time delivery_timeout = 8s;

}  // namespace

Peer::Peer(const Context& context, Set& set, std::shared_ptr<Sideband> sideband, Identity guess)
    : context_(context),
      set_(set),
      sideband_(std::move(sideband)),
      identity_(std::move(guess)),
      links_({*this, *sideband_, context.clock, agreement_, tuning()}, context.rails),
      paths_(links_, *this, identity_),
      bulk_(links_, *this, context.resources.links, tuning(), identity_),
      stream_(set.streams, *this, links_, agreement_, context.clock),
      scheduler_(links_, bulk_, tuning(), agreement_, context.clock),
      liveness_(links_, paths_, stream_, scheduler_, *sideband_, context.settings, identity_,
                context.clock.now()) {}

Peer::~Peer() { sideband_->hang_up(); }

void Peer::add_service(wire::Layer layer, std::unique_ptr<Service> service) {
  services_.at(static_cast<size_t>(layer)) = std::move(service);
}

template <class Call>
void Peer::for_each_service(Call call) {
  for (const auto& service : services_) {
    if (service) call(*service);
  }
}

bool Peer::unused() const {
  return std::ranges::all_of(services_, [](const auto& one) { return !one || one->unused(); });
}

bool Peer::has_work() const {
  return messages() != messages_seen_ || liveness_.awaited().any() || !stream_.is_quiet() ||
         scheduler_.has_queue() || links_.has_load();
}

bool Peer::tick(Time now) {
  was_idle_ = false;
  try {
    if (!failed()) read_sideband(now);
    if (ended_at_ && now - *ended_at_ >= time_for_last_data && !links_.receives_rest(*ended_at_)) {
      fail(Status::remote_error, end_);
    }
    for (Link& link : links_) link.tick(now);
    paths_.tick(now);
    bulk_.tick(now, batching().polls());
    scheduler_.resume();
    if (!failed()) stream_.send();
  } catch (const std::exception& error) {
    on_error(error.what());
  }
  return is_ending() || links_.any_in(Link::Phase::draining) ||
         (!failed() && their_token_ != 0 && stream_.link() == nullptr);
}

bool Peer::check(Time now, Time elapsed) {
  if (has_drained()) for_each_service([&](Service& service) { service.check_after_failure(now); });
  if (failed()) return false;
  try {
    for_each_service([&](Service& service) { service.check(now); });
    stream_.tick(now);
    if (now - trimmed_at_ > idle_memory_timeout) {
      trimmed_at_ = now;
      stream_.trim();
    }
    for (Link& link : links_) {
      if (ended_at_) link.count_received_bytes();
    }
    if (const auto verdict = liveness_.check(now, elapsed, unused()))
      fail(Status::remote_error, *verdict);
  } catch (const std::exception& error) {
    on_error(error.what());
  }
  was_idle_ = !has_work() && paths_.settled();
  const Awaited awaited = liveness_.awaited();
  const bool moved = std::exchange(messages_seen_, messages()) != messages();
  counters_.waits.sample(identity_, elapsed, awaited, moved);
  if (!disagreement_.warning.empty()) recall_disagreement(elapsed, awaited.any() && !moved);
  times_next_ = true;
  return awaited.any();
}

// A collective that hangs over a disagreement leaves both ranks alive, so no other rule speaks up.
void Peer::recall_disagreement(Time elapsed, bool stalled) {
  without_messages_ = stalled ? without_messages_ + elapsed : Time{};
  const Time limit = context_.settings.stall_report;
  if (limit == Time{} || without_messages_ < limit) return;
  if (std::exchange(set_.disagreement_recalled, true)) return;
  log::warn("Waiting for {:.1f} s for a message to or from the peer {}. {}",
            in_seconds(without_messages_), identity_.text(), disagreement_.warning);
}

// ---- The sideband

void Peer::read_sideband(Time now) {
  const Sideband::News news = sideband_->take_news();
  if (news.heard) liveness_.on_heard(now);
  for (Bytes notes = news.notes; !notes.empty() && !failed();) {
    const auto note = wire::take_record(notes);
    if (!note || !on_note(*note, now)) reject("note");
  }
  if (!news.end.empty() && !ended_at_) {
    ended_at_ = now;
    end_ = news.end;
  }
}

bool Peer::on_note(const wire::Record& note, Time now) {
  switch (note.type) {
    case wire::Type::hello:
      return parse<wire::Hello>(note.body, [&](const auto& hello, Bytes values) {
        on_hello(hello, values);
        return true;
      });
    case wire::Type::data_key: return wire::deliver(note.body, *this, &Peer::on_data_key);
    case wire::Type::poll_request: liveness_.on_poll_request(now); return true;
    case wire::Type::answer: liveness_.on_answer(now); return true;
    case wire::Type::goodbye: said_goodbye_ = true; return true;
    case wire::Type::link_state:
      return parse<wire::LinkState>(note.body, [&](const auto& state, Bytes address) {
        return links_.on_state(state, address);
      });
    case wire::Type::spill:
      return parse<wire::Spill>(note.body, [&](const auto& spill, Bytes records) {
        stream_.on_records(spill.offset, records);
        sideband_->send(wire::Received{stream_.received()});
        return true;
      });
    case wire::Type::received:
      return parse<wire::Received>(note.body, [&](const auto& received, Bytes) {
        stream_.on_acknowledgement(received.position);
        return true;
      });
    default: return false;
  }
}

// Every new socket begins with one. Notes may have been lost with an old socket.
void Peer::on_hello(const wire::Hello& hello, Bytes nccl_values) {
  for (Link& link : links_) link.announce();
  stream_.spill_again(*sideband_);
  if (std::exchange(their_token_, hello.token) != 0) return;
  identity_ = {printable(wire::stored_text(hello.host)), hello.pid, hello.rank,
               printable(wire::stored_text(hello.job))};
  counters_.pair = static_cast<uint32_t>(context_.hello.from_device + hello.from_device);
  counters_.contact.password = secret_text(hello.password);
  for (const wire::SidebandAddress& place : hello.addresses) {
    if (place.port != 0) counters_.contact.addresses.emplace_back(place.address.text(), place.port);
  }
  record(EventKind::connected, identity_, context_.rails.name());
  try {
    agreement_ = agree(context_.hello, hello);
  } catch (const Error& error) {
    return fail(error.status(), error.what());
  }
  disagreement_ =
      weft::disagreement(context_.hello, context_.nccl_values, hello,
                         {reinterpret_cast<const char*>(nccl_values.data()), nccl_values.size()});
  if (!disagreement_.warning.empty() && !std::exchange(set_.disagreement_reported, true)) {
    log::warn("{}", disagreement_.warning);
  }
  if (!agreement_.sealed) lay_out_links();
}

// On every socket it comes before any note about a link.
bool Peer::on_data_key(const wire::DataKey& key, Bytes /*tail*/) {
  if (!agreement_.sealed || cipher_) return true;
  cipher_ = std::make_unique<Cipher>(sideband_->data_key(), key.secret);
  lay_out_links();
  return true;
}

void Peer::lay_out_links() {
  if (agreement_.ring) open_ring();
  links_.lay_out(their_token_, ring_ ? &ring_->region : nullptr, cipher());
  paths_.begin(context_.clock.now());
}

void Peer::open_ring() {
  try {
    ring_ = std::make_unique<Ring>(context_.rails.registrar());
    stream_.use_ring(ring_->pages.data(), token());
  } catch (const Error& error) {
    log::info("{} has to send its grants as messages: {}", identity_.text(), error.what());
  }
}

// ---- The record stream

void Peer::on_frame(const wire::Frame& frame, Bytes records) {
  Link* link = links_.at(frame.link);
  if (link == nullptr || failed()) return;
  try {
    if (cipher_ && !open_frame(frame, records)) return fail_for_forgery();
    liveness_.on_heard(context_.clock.now());
    link->on_frame(frame);
    if ((frame.flags & wire::Frame::padded) == 0) stream_.on_frame(frame, records);
  } catch (const std::exception& error) {
    on_error(error.what());
  }
}

// A frame that is replayed does no harm: its place in the stream is authenticated with it.
[[gnu::noinline]] bool Peer::open_frame(const wire::Frame& frame, Bytes& records) {
  if (records.size() < sizeof(wire::Seal)) return false;
  const Bytes sealed = records.first(records.size() - sizeof(wire::Seal));
  wire::Seal seal;
  std::memcpy(&seal, &records[sealed.size()], sizeof seal);
  const std::span opened = set_.opened_frame.take(std::max(sealed.size(), agreement_.frame_size));
  records = {opened.data(), sealed.size()};
  return cipher_->open(seal, wire::bytes_of(frame), sealed, opened.data());
}

[[gnu::flatten]] void Peer::on_records(Bytes records) {
  try {
    while (!records.empty() && !failed()) {
      const auto record = wire::take_record(records);
      if (!record) return reject("record");
      const auto layer = static_cast<size_t>(wire::layer_of(record->type));
      Service* service = layer < services_.size() ? services_[layer].get() : nullptr;
      if (!(service ? service->on_record(*record) : on_link_record(*record))) reject("record");
    }
  } catch (const std::exception& error) {
    on_error(error.what());
  }
}

[[gnu::noinline]] bool Peer::on_link_record(const wire::Record& record) {
  request_tick();
  if (record.type == wire::Type::ready) {
    return parse<wire::Ready>(record.body, [&](const auto& ready, Bytes) {
      Link* link = links_.at(ready.link);
      if (link != nullptr) link->on_ready(ready.epoch);
      return link != nullptr;
    });
  }
  return record.type == wire::Type::fenced &&
         parse<wire::Fenced>(record.body, [&](const auto& fenced, Bytes) {
           Link* link = links_.at(fenced.link);
           if (link != nullptr && !link->on_fenced(fenced)) {
             fail(Status::system_error,
                  format("data that {} reported as delivered never reached it",
                         link->path().rail.nic().name));
           }
           return link != nullptr;
         });
}

// Ready follows, in the stream, every Close and every new key that a sender must know first.
void Peer::on_link_up(Link& link) {
  const Path& path = link.path();
  if (link.leads() && (path.pair.standby || path.rail.nic().needs(FI_MR_ENDPOINT))) {
    for_each_service([](Service& service) { service.resend_keys(); });
  }
  stream_.append(wire::Ready{link.index(), link.epoch()});
}

void Peer::on_link_fenced(Link& link) {
  if (failed()) return;
  for_each_service([](Service& service) { service.confirm_landed(); });
  stream_.append(wire::Fenced{link.index(), link.epoch(), link.ledger().landed()});
}

// ---- The end

bool Peer::has_delivery_stalled(Time since, Time patience) {
  if (failed()) return true;
  // A peer that has held up one wait gets no more time in the next, unless it has moved since.
  const Time moved_at = liveness_.progress_at();
  if (gave_up_delivery_at_ > std::max(moved_at, liveness_.heard_at())) since = {};
  const Time now = context_.clock.now();
  const Time stalled = now - std::max(moved_at, since);
  if (stalled > links_.timeout(spill_timeout)) spill();
  const Time silent = std::min(stalled, now - liveness_.heard_at());
  if (silent <= links_.timeout(patience) && stalled <= links_.timeout(delivery_timeout))
    return false;
  gave_up_delivery_at_ = now;
  return true;
}

void Peer::spill() {
  for_each_service([](Service& service) { service.confirm_landed(); });
  stream_.spill(*sideband_);
}

[[gnu::cold, gnu::noinline]] void Peer::fail(Status status, const std::string& cause) {
  if (failed()) return;
  status_ = status;
  failure_ = format("Lost the peer {} on {}: {}", identity_.text(), links_.describe(), cause);
  const bool expected = cause.empty() || ((said_goodbye_ || unused()) && liveness_.phase().empty());
  if (!expected) counters_.lost = cause;
  if (!cause.empty())
    record(expected ? EventKind::left : EventKind::lost, identity_, counters_.lost);
  if (!expected) request_dump(DumpReason::failure);
  sideband_->hang_up();
  links_.abandon();
  for_each_service([&](Service& service) { service.on_peer_failed(status); });
  request_tick();
}

[[gnu::cold, gnu::noinline]] void Peer::reject(const char* what) {
  fail(Status::remote_error, format("it sent a malformed {}", what));
}

[[gnu::cold, gnu::noinline]] void Peer::fail_for_forgery() {
  fail(Status::remote_error, "its data fails authentication, so it was changed on the way");
}

void Peer::log_failure() {
  if (!std::exchange(failure_logged_, true)) log::warn("{}", failure_);
}

PeerReport Peer::report() const {
  PeerReport report = counters_;
  report.who = identity_;
  report.paths = paths_.report();
  if (failed()) {
    report.waits.now = {};
  } else if (report.phase = liveness_.phase(); !report.phase.empty()) {
    report.silence = liveness_.silence(context_.clock.now());
  }
  return report;
}

}  // namespace weft
