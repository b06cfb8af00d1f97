#include "sideband/tcp_sideband.h"

#include <algorithm>

#include "base/random.h"

namespace weft {
namespace {

constexpr Time answer_time = 300ms;  // and two round trips, before other addresses are tried
constexpr Time redial_interval = 500ms;
constexpr Time interest = 2s;  // how long after a question we keep trying
constexpr Time reset_grace = 2s;
constexpr Time spare_time = 5s;    // for which a second socket stays
constexpr size_t most_calls = 40;  // both ends may dial four addresses through four NICs
constexpr size_t most_news = 16 << 20;

// Something at the address is alive, and says that the peer is not there.
bool is_refusal(int error) {
  return error == ECONNREFUSED || error == EPROTO || error == Socket::ended;
}

std::string answer_text(int error) {
  if (error == 0) return "no answer";
  return error == EPROTO || error == Socket::ended ? "another program or host" : errno_text(error);
}

}  // namespace

std::optional<wire::Hello> read_hello(const wire::Record& note, uint64_t our_device) {
  wire::Bytes body = note.body;
  const auto hello = wire::take<wire::Hello>(body);
  if (note.type != wire::Type::hello || !hello || hello->magic != wire::magic ||
      hello->version != wire::version || hello->to_device != our_device ||
      hello->from_device == 0 || hello->token == 0) {
    return std::nullopt;
  }
  return hello;
}

TcpSideband::TcpSideband(int epoll, const Greeting& ours, const Privacy& privacy,
                         uint64_t their_device, const wire::Password& their_password,
                         std::span<const Destination> destinations)
    : epoll_(epoll),
      nccl_values_(ours.nccl_values),
      privacy_(privacy),
      their_password_(their_password),
      hello_(ours.hello) {
  for (const Destination& destination : destinations) attempts_.push_back({destination});
  hello_.to_device = their_device;
  hello_.token = random_token();
}

void TcpSideband::send_note(wire::Bytes note, bool expects_answer) {
  const std::lock_guard lock(mutex_);
  if (expects_answer) expect_answer();
  for (Call& call : calls_) call.socket.write(note);
}

Secret TcpSideband::data_key() {
  const std::lock_guard lock(mutex_);
  if (!data_key_) throw Error(Status::remote_error, "it sent a key over a socket in the clear");
  return data_key_->secret;
}

// Both ends may dial at once, and any socket may be lost, so they cannot count on having the same
// first session. Each end exports its key from its own first, and tells it on every socket.
void TcpSideband::share_data_key(const TlsSession& session) {
  data_key_ = {session.export_secret(format("EXPORTER-weft-data {:x}", hello_.from_device))};
  for (Call& call : calls_) call.socket.write(note_of(*data_key_));
}

Sideband::News TcpSideband::take_news() {
  if (!has_news_) return {};
  const std::lock_guard lock(mutex_);
  has_news_ = false;
  return std::exchange(news_, {});
}

std::string TcpSideband::obstacle() {
  const std::lock_guard lock(mutex_);
  const bool connected =
      std::ranges::any_of(calls_, [](const Call& call) { return call.socket.connected(); });
  return connected ? "" : answers();
}

std::string TcpSideband::answers() const {
  std::string text;
  for (const auto& [to, at, error] : attempts_) {
    text +=
        format("{}{} port {}{}: {}", text.empty() ? "" : ", ", to.place.address.text(),
               to.place.port, to.through ? " from " + to.through->name : "", answer_text(error));
  }
  return text;
}

void TcpSideband::hang_up() {
  const std::lock_guard lock(mutex_);
  close_all();
}

void TcpSideband::close_all() {
  over_ = true;
  for (Call& call : calls_) call.socket.close_orderly();
  calls_.clear();
}

void TcpSideband::end(const std::string& cause) {
  const std::lock_guard lock(mutex_);
  read_all();
  declare_gone(cause);
  close_all();
}

void TcpSideband::declare_gone(const std::string& cause) {
  if (over_.exchange(true)) return;
  news_.end = cause;
  has_news_ = true;
}

void TcpSideband::expect_answer() {
  asked_at_ = SteadyClock::now();
  if (!unanswered_since_) unanswered_since_ = asked_at_;
  needs_tick_ = true;
}

void TcpSideband::call() {
  const std::lock_guard lock(mutex_);
  expect_answer();
  dial(0);
}

TcpSideband::Call& TcpSideband::add(Socket socket, int attempt) {
  if (calls_.size() == most_calls) {
    calls_.front().socket.reset_on_close();
    calls_.pop_front();
  }
  Call& call = calls_.emplace_back(Call{std::move(socket), attempt});
  call.socket.watch(epoll_, hello_.to_device);
  call.socket.write(note_of(hello_, std::as_bytes(std::span(nccl_values_))));
  if (data_key_) call.socket.write(note_of(*data_key_));
  return call;
}

void TcpSideband::dial(int attempt) {
  auto& [to, at, error] = attempts_.at(attempt);
  at = SteadyClock::now();
  Socket socket = Socket::dial(to.place, to.through);
  socket.secure(privacy_.call(their_password_));
  add(std::move(socket), attempt);
}

bool TcpSideband::try_to_dial(int attempt) {
  try {
    dial(attempt);
    return true;
  } catch (const Error&) {
    reset_at_.reset();  // our own lack of descriptors proves nothing about the peer
    return false;
  }
}

void TcpSideband::dial_all() {
  for (int attempt = 0; attempt < std::ssize(attempts_); ++attempt) {
    if (SteadyClock::now() - attempts_[attempt].at < redial_interval) continue;
    if (std::ranges::count(calls_, attempt, &Call::attempt) == 0) try_to_dial(attempt);
  }
}

bool TcpSideband::matches(const wire::Hello& hello) const {
  return hello.from_device == hello_.to_device &&
         (hello_.your_token == 0 || hello_.your_token == hello.token) &&
         (hello.your_token == 0 || hello.your_token == hello_.token);
}

bool TcpSideband::answers_to(const wire::Hello& hello) {
  const std::lock_guard lock(mutex_);
  return !over_ && matches(hello);
}

void TcpSideband::attach(Socket socket, const wire::Record& hello) {
  const std::lock_guard lock(mutex_);
  if (over_) return;
  if (const auto theirs = read_hello(hello, hello_.from_device)) hello_.your_token = theirs->token;
  on_note(add(std::move(socket), accepted), hello);
  read_all();
}

void TcpSideband::read() {
  const std::lock_guard lock(mutex_);
  read_all();
}

// A refusal alone never proves an exit: a firewall answers in the same way. It does after a reset,
// which shows that the peer was at the other end until just now.
void TcpSideband::read_all() {
  calls_.remove_if([&](Call& call) { return !read(call); });
  if (over_) return close_all();
  if (!calls_.empty() || !std::ranges::all_of(attempts_, is_refusal, &Attempt::error)) return;
  if (reset_at_) {
    return declare_gone(
        format("its socket was reset and nothing of it listens any more ({}), so "
               "it has exited or was killed",
               answers()));
  }
  const bool all_ours =
      std::ranges::all_of(attempts_, [](const Attempt& attempt) { return attempt.to.is_ours_too; });
  declare_gone(format("every address refuses us ({}): {}", answers(),
                      all_ours ? "this host has the same addresses, so the peer needs one of its "
                                 "own, unless it ran here and has ended"
                               : "a firewall is in the way, or the peer is no longer there"));
}

// False once the socket is of no more use.
bool TcpSideband::read(Call& call) {
  Socket& socket = call.socket;
  socket.flush();
  do {
    while (const auto note = socket.next_note()) {
      if (on_note(call, *note)) continue;
      on_loss(call, EPROTO);
      return false;
    }
  } while (socket.read());
  if (socket.error() == 0) return true;
  on_loss(call, socket.error());
  return false;
}

bool TcpSideband::on_note(Call& call, const wire::Record& note) {
  if (!call.greeted) {
    const auto hello = read_hello(note, hello_.from_device);
    if (!hello || !matches(*hello)) return false;
    hello_.your_token = hello->token;
    call.greeted = true;
    if (!data_key_ && call.socket.tls() != nullptr) share_data_key(*call.socket.tls());
    for (Attempt& attempt : attempts_) attempt.error = 0;
    if (hello_.from_device > hello_.to_device) {
      tidy_at_ = SteadyClock::now() + spare_time;
      needs_tick_ = true;
    }
  }
  if (note.type == wire::Type::spare) {
    call.spare = true;
    return false;
  }
  unanswered_since_.reset();
  reset_at_.reset();
  news_.heard = has_news_ = true;
  if (note.type == wire::Type::ping) {
    call.socket.write(note_of(wire::Pong{}));
  } else if (note.type != wire::Type::pong) {
    const wire::Head head{note.type, static_cast<uint32_t>(note.body.size())};
    for (const wire::Bytes bytes : {wire::bytes_of(head), note.body}) {
      news_.notes.insert(news_.notes.end(), bytes.begin(), bytes.end());
    }
  }
  return news_.notes.size() <= most_news;
}

void TcpSideband::on_loss(const Call& call, int error) {
  if (call.spare) return call.socket.reset_on_close();
  if (call.greeted && error == Socket::ended) {
    return declare_gone(
        "its socket was closed, so it has exited, was killed, or has given up on us");
  }
  call.socket.reset_on_close();
  if (call.greeted && (error == ECONNRESET || error == EPIPE)) {
    // A process that dies with unread input resets its sockets, but so does a network at times.
    reset_at_ = SteadyClock::now();
    for (Attempt& attempt : attempts_) attempt = {attempt.to};
  } else if (!call.greeted) {
    attempts_.at(call.attempt).error = error;
    // A dial that has failed is overdue, so that the next tick dials again.
    if (unanswered_since_) unanswered_since_ = SteadyClock::time_point{};
  }
  needs_tick_ = true;
}

// One end decides which socket stays.
void TcpSideband::drop_spare_calls() {
  tidy_at_.reset();
  const auto worth = [](const Call& call) { return call.greeted && !call.spare; };
  const auto kept = std::ranges::max_element(calls_, {}, worth);
  for (Call& call : calls_) {
    if (&call == &*kept || !call.greeted || std::exchange(call.spare, true)) continue;
    call.socket.write(note_of(wire::Spare{}));
  }
}

// Behind a long queue every answer is late, and the notes on more sockets would only add to it.
bool TcpSideband::is_overdue(Time waited) const {
  return waited > answer_time && std::ranges::all_of(calls_, [&](const Call& call) {
           return !call.greeted || waited > answer_time + 2 * call.socket.round_trip();
         });
}

void TcpSideband::tick() {
  if (!needs_tick_) return;
  const std::lock_guard lock(mutex_);
  const auto now = SteadyClock::now();
  const bool waiting = unanswered_since_ && now - asked_at_ < interest;
  needs_tick_ = !over_ && (waiting || reset_at_ || tidy_at_);
  if (!waiting && tidy_at_ && now >= tidy_at_) drop_spare_calls();
  if (over_ || !(waiting || reset_at_)) return;

  if (reset_at_ || is_overdue(now - unanswered_since_.value_or(now))) dial_all();
  read_all();
  if (!reset_at_ || now - *reset_at_ < reset_grace) return;
  // A socket that the peer's kernel keeps open shows a process that is only stopped.
  if (std::ranges::none_of(calls_, [](const Call& call) { return call.socket.connected(); })) {
    return declare_gone(format("its socket failed ({}), and it cannot be reached ({})",
                               errno_text(ECONNRESET), answers()));
  }
  if (waiting) return;
  expect_answer();
  for (Call& call : calls_) call.socket.write(note_of(wire::Ping{}));
}

}  // namespace weft
