#include "transport/line.h"

#include <algorithm>

#include "base/random.h"

namespace weft {
namespace {

constexpr Time answer_time = 300ms;  // before other doors are tried
constexpr Time redial_interval = 500ms;
constexpr Time interest = 2s;  // how long after a question we keep trying
constexpr Time reset_grace = 2s;
constexpr size_t most_wires = 4 * wire::max_doors;
constexpr size_t most_news = 16 << 20;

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

Line::Line(int epoll, const wire::Hello& ours, uint64_t their_device, const wire::Doors& doors)
    : epoll_(epoll), hello_(ours), doors_(doors) {
  hello_.to_device = their_device;
  hello_.token = random_token();
}

Line::News Line::take_news() {
  const std::lock_guard lock(mutex_);
  has_news_ = false;
  return std::exchange(news_, {});
}

void Line::hang_up() {
  const std::lock_guard lock(mutex_);
  close_all();
}

void Line::close_all() {
  over_ = true;
  for (Wire& wire : wires_) wire.socket.close_orderly();
  wires_.clear();
}

void Line::end(const std::string& cause) {
  const std::lock_guard lock(mutex_);
  pump_all();
  die(cause);
  close_all();
}

void Line::die(const std::string& cause) {
  if (over_.exchange(true)) return;
  news_.death = cause;
  has_news_ = true;
}

void Line::expect_answer() {
  asked_at_ = SteadyClock::now();
  if (!unanswered_since_) unanswered_since_ = asked_at_;
  uneasy_ = true;
}

void Line::call() {
  const std::lock_guard lock(mutex_);
  expect_answer();
  dial(0);
}

Line::Wire& Line::add(Socket socket, int door) {
  if (wires_.size() == most_wires) {
    wires_.front().socket.reset_on_close();
    wires_.pop_front();
  }
  Wire& wire = wires_.emplace_back(Wire{std::move(socket), door});
  wire.socket.watch(epoll_, hello_.to_device);
  note_.clear();
  wire::append(note_, hello_);
  wire.socket.write(note_);
  return wire;
}

void Line::dial(int door) {
  dialled_at_.at(door) = SteadyClock::now();
  add(Socket::dial(doors_.at(door)), door);
}

void Line::dial_all() {
  for (int door = 0; door < std::ssize(doors_) && doors_.at(door).port != 0; ++door) {
    if (SteadyClock::now() - dialled_at_.at(door) < redial_interval) continue;
    if (std::ranges::count(wires_, door, &Wire::door) > 0) continue;
    try {
      dial(door);
    } catch (const Error&) {
      reset_at_.reset();  // our own lack of descriptors proves nothing about the peer
    }
  }
}

bool Line::matches(const wire::Hello& hello) const {
  return hello.from_device == hello_.to_device &&
         (hello_.your_token == 0 || hello_.your_token == hello.token) &&
         (hello.your_token == 0 || hello.your_token == hello_.token);
}

bool Line::answers_to(const wire::Hello& hello) {
  const std::lock_guard lock(mutex_);
  return !over_ && matches(hello);
}

void Line::attach(Socket socket, const wire::Hello& hello) {
  const std::lock_guard lock(mutex_);
  if (over_) return;
  hello_.your_token = hello.token;
  on_note(add(std::move(socket), accepted), {wire::Type::hello, wire::bytes_of(hello)});
  pump_all();
}

void Line::pump() {
  const std::lock_guard lock(mutex_);
  pump_all();
}

void Line::pump_all() {
  wires_.remove_if([&](Wire& wire) { return !pump(wire); });
  if (over_) return close_all();
  const auto has_refused = [&](const wire::Door& door) {
    return door.port == 0 || refused_.at(&door - doors_.data());
  };
  if (wires_.empty() && std::ranges::all_of(doors_, has_refused)) {
    die(format("nothing of it listens at {} any more ({}), so it has exited or was killed",
               doors_[0].address.text(), errno_text(ECONNREFUSED)));
  }
}

// False once the socket is of no more use.
bool Line::pump(Wire& wire) {
  Socket& socket = wire.socket;
  socket.flush();
  do {
    while (const auto note = socket.next_note()) {
      if (on_note(wire, *note)) continue;
      on_loss(wire, EPROTO);
      return false;
    }
  } while (socket.read());
  if (socket.error() == 0) return true;
  on_loss(wire, socket.error());
  return false;
}

bool Line::on_note(Wire& wire, const wire::Record& note) {
  if (!wire.greeted) {
    const auto hello = read_hello(note, hello_.from_device);
    if (!hello || !matches(*hello)) return false;
    hello_.your_token = hello->token;
    wire.greeted = true;
    refused_ = {};
  }
  unanswered_since_.reset();
  reset_at_.reset();
  news_.heard = has_news_ = true;
  if (note.type == wire::Type::ping) {
    note_.clear();
    wire::append(note_, wire::Pong{});
    wire.socket.write(note_);
  } else if (note.type != wire::Type::pong) {
    const wire::Head head{note.type, static_cast<uint32_t>(note.body.size())};
    for (const wire::Bytes bytes : {wire::bytes_of(head), note.body}) {
      news_.notes.insert(news_.notes.end(), bytes.begin(), bytes.end());
    }
  }
  return news_.notes.size() <= most_news;
}

void Line::on_loss(const Wire& wire, int error) {
  if (wire.greeted && error == Socket::ended) {
    return die("its socket was closed, so it has exited, was killed, or has given up on us");
  }
  wire.socket.reset_on_close();
  if (wire.greeted && (error == ECONNRESET || error == EPIPE)) {
    // A process that dies with unread input resets its sockets, but so does a network at times.
    reset_at_ = SteadyClock::now();
    dialled_at_ = {};
  } else if (!wire.greeted &&
             (error == ECONNREFUSED || error == EPROTO || error == Socket::ended)) {
    refused_.at(wire.door) = true;
  }
  // A dial that has failed is overdue, so that the next tick dials again.
  if (!wire.greeted && unanswered_since_) unanswered_since_ = SteadyClock::time_point{};
  uneasy_ = true;
}

void Line::tick() {
  if (!uneasy_) return;
  const std::lock_guard lock(mutex_);
  const auto now = SteadyClock::now();
  const bool waiting = unanswered_since_ && now - asked_at_ < interest;
  uneasy_ = !over_ && (waiting || reset_at_);
  if (!uneasy_) return;

  if (reset_at_ || now - unanswered_since_.value_or(now) > answer_time) dial_all();
  pump_all();
  if (!reset_at_ || now - *reset_at_ < reset_grace) return;
  // A socket that the peer's kernel keeps open shows a process that is only stopped.
  if (std::ranges::any_of(wires_, [](const Wire& wire) { return wire.socket.connected(); })) {
    if (waiting) return;
    expect_answer();
    return broadcast(wire::Ping{}, {});
  }
  die(format("its socket failed ({}), and it cannot be reached", errno_text(ECONNRESET)));
}

}  // namespace weft
