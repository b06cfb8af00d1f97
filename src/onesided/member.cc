#include "onesided/member.h"

#include <algorithm>

namespace weft::onesided {
namespace {

constexpr size_t window = 16;  // pieces under way in each direction
constexpr size_t most_queued = 1 << 16;

// A failure is found by `check`, which has its words.
bool is_done(Request& request, int* size) {
  bool done = false;
  return device_of(request.connection).test(request, done, size) == Status::success && done;
}

void end(Operation& operation, bool ok, const char* what, uint32_t rank) {
  if (ok) return operation.end(Status::success);
  operation.end(
      Status::invalid_usage,
      format("A {} rank {} was refused: one of its segments is no longer registered", what, rank));
}

}  // namespace

void Member::tell(Notice notice, bool awaits_reply) {
  if (failure_) return;
  notice.rank = our_rank_;
  replies_due_ += awaits_reply;
  device_of(*out).notify(*out, wire::bytes_of(notice), awaits_reply);
}

void Member::on_reply() {
  if (failure_ || replies_due_ == 0) return;
  --replies_due_;
  device_of(*out).on_reply(*out);
}

void Member::put(Operation& operation, const Notice& order) {
  puts_.push_back(&operation);
  tell(order, true);
}

void Member::get(Operation& operation, const Notice& order) {
  fetches_.push_back({order, &operation});
}

bool Member::on_notice(const Notice& notice) {
  switch (notice.kind) {
    case Notice::Kind::pull:
      pulls_.push_back(notice);
      return notice.size <= piece_size && pulls_.size() <= window;
    case Notice::Kind::put: {
      // Nothing is written unless all of it can be.
      const bool ok =
          (notice.size == 0 || segments_.find(notice.target, notice.size)) &&
          (notice.signal.segment == 0 || segments_.find(notice.signal, sizeof(uint64_t)));
      fetches_.push_back({.order = notice, .ok = ok});
      return fetches_.size() <= most_queued;
    }
    case Notice::Kind::done:
      if (puts_.empty()) return false;
      on_reply();
      end(*puts_.front(), notice.ok != 0, "put to", rank_);
      puts_.pop_front();
      return true;
    default: return false;
  }
}

bool Member::busy() const {
  return replies_due_ > 0 || !fetches_.empty() || !pulls_.empty() || !leaving_.empty();
}

bool Member::uses(const Segment& segment) const {
  return std::ranges::count(arriving_, &segment, &Piece::segment) +
             std::ranges::count(leaving_, &segment, &Piece::segment) >
         0;
}

bool Member::advance() {
  bool moved = false;
  for (Fetch& fetch : fetches_) {
    while (fetch.ok && fetch.asked < fetch.order.size && ask(fetch)) moved = true;
    if (fetch.ok && fetch.asked < fetch.order.size) break;
  }
  while (serve()) moved = true;
  while (collect()) moved = true;
  while (conclude()) moved = true;
  while (reap()) moved = true;
  return moved;
}

// Empty while the stage has no buffer for it.
std::optional<Buffer> Member::prepare(Piece& piece, Stage::Direction direction) {
  Buffer buffer{piece.data, piece.size, 0, piece.segment->region};
  if (buffer.region == nullptr) {
    piece.staged = segments_.stage()->take(direction);
    if (piece.staged == nullptr) return std::nullopt;
    buffer = {piece.staged, piece.size, 0, segments_.stage_region()};
  }
  ++piece.segment->pieces;
  return buffer;
}

void Member::release(const Piece& piece, Stage::Direction direction) {
  if (piece.staged != nullptr) segments_.stage()->give_back(direction, piece.staged);
  if (piece.segment != nullptr) --piece.segment->pieces;
}

bool Member::ask(Fetch& fetch) {
  if (arriving_.size() == window) return false;
  const Notice& order = fetch.order;
  Piece piece{.segment = segments_.find(order.target, order.size),
              .size = std::min<size_t>(piece_size, order.size - fetch.asked),
              .fetch = &fetch};
  if (piece.segment == nullptr) return fetch.ok = false;
  piece.data = piece.segment->data + order.target.offset + fetch.asked;
  const auto buffer = prepare(piece, Stage::in);
  if (!buffer) return false;
  device_of(*in).receive(*in, {&*buffer, 1}, piece.request);
  if (piece.request == nullptr) {
    release(piece, Stage::in);
    return false;
  }
  arriving_.push_back(piece);
  tell({.kind = Notice::Kind::pull,
        .source = {order.source.segment, order.source.offset + fetch.asked},
        .size = piece.size});
  fetch.asked += piece.size;
  ++fetch.pieces;
  return true;
}

bool Member::collect() {
  if (arriving_.empty()) return false;
  Piece& piece = arriving_.front();
  int size = 0;
  if (!is_done(*piece.request, &size)) return false;
  piece.request = nullptr;
  if (!piece.flushing) {
    if (static_cast<size_t>(size) != piece.size) {
      piece.fetch->ok = false;
    } else if (piece.staged != nullptr) {
      segments_.stage()->copy_to_gpu(piece.data, piece.staged, piece.size);
    } else {
      device_of(*in).flush(*in, {piece.data, piece.size, 0, piece.segment->region}, piece.request);
    }
  }
  piece.flushing = piece.request != nullptr;
  if (piece.flushing) return true;
  --piece.fetch->pieces;
  release(piece, Stage::in);
  arriving_.pop_front();
  return true;
}

bool Member::conclude() {
  if (fetches_.empty()) return false;
  const Fetch& fetch = fetches_.front();
  if (fetch.pieces > 0 || (fetch.ok && fetch.asked < fetch.order.size)) return false;
  const Notice& order = fetch.order;
  const bool ok =
      fetch.ok && (order.signal.segment == 0 || segments_.signal(order.signal, order.value));
  if (fetch.get == nullptr) {
    tell({.kind = Notice::Kind::done, .ok = ok});
  } else {
    end(*fetch.get, ok, "get from", rank_);
  }
  fetches_.pop_front();
  return true;
}

bool Member::serve() {
  if (pulls_.empty() || leaving_.size() == 2 * window) return false;
  const Notice& pull = pulls_.front();
  Piece piece{.segment = segments_.find(pull.source, pull.size), .size = pull.size};
  std::optional<Buffer> buffer = Buffer{};
  if (piece.segment != nullptr) {
    piece.data = piece.segment->data + pull.source.offset;
    buffer = prepare(piece, Stage::out);
    if (!buffer) return false;
  }
  Piece& sent = leaving_.emplace_back(piece);
  if (piece.staged != nullptr)
    segments_.stage()->copy_to_host(piece.staged, piece.data, piece.size);
  device_of(*out).send(*out, *buffer, sent.request);
  if (sent.request == nullptr) {
    release(piece, Stage::out);
    leaving_.pop_back();
    return false;
  }
  pulls_.pop_front();
  return true;
}

bool Member::reap() {
  if (leaving_.empty() || !is_done(*leaving_.front().request, nullptr)) return false;
  release(leaving_.front(), Stage::out);
  leaving_.pop_front();
  return true;
}

std::optional<Error> Member::check() const {
  if (failure_) return std::nullopt;
  auto error = device_of(*out).failure_of(*out);
  return error || in == nullptr ? error : device_of(*in).failure_of(*in);
}

void Member::fail(const Error& error) {
  if (failure_) return;
  failure_ = error;
  close();
  for (const Piece& piece : arriving_) release(piece, Stage::in);
  for (const Piece& piece : leaving_) release(piece, Stage::out);
  for (Operation* put : puts_) put->end(error.status(), error.what());
  for (const Fetch& fetch : fetches_) {
    if (fetch.get != nullptr) fetch.get->end(error.status(), error.what());
  }
  puts_.clear();
  fetches_.clear();
  arriving_.clear();
  pulls_.clear();
  leaving_.clear();
  replies_due_ = 0;
}

void Member::close() {
  if (Sender* sender = std::exchange(out, nullptr)) device_of(*sender).close(*sender);
  if (Receiver* receiver = std::exchange(in, nullptr)) device_of(*receiver).close(*receiver);
}

}  // namespace weft::onesided
