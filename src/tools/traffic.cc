#include "tools/traffic.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <utility>

#include "base/statistics.h"
#include "tools/tensors.h"

namespace weft {
namespace {

constexpr std::byte guard{0xa5};

}  // namespace

std::byte pattern(size_t index, size_t size, bool from_leader) {
  return std::byte(((index + 1) * 0x9e3779b97f4a7c15 * (4 * size + 2 * from_leader + 1)) >> 56);
}

Buffers::Buffers(size_t size) : pages_(2 * ((size + 0xffff) & ~size_t{0xffff})) {
  std::memset(pages_.data(), 1, pages_.size());
  fill_with(Contents::random, out(), size);
}

void Traffic::connect(NetHandle theirs) {
  while (!duplex_.try_connect(theirs)) keep_waiting(deadline_, "connecting");
}

void* Traffic::send(size_t offset, size_t size) {
  for (;; keep_waiting(deadline_, "posting a send")) {
    if (void* request = duplex_.try_send(offset, size)) return request;
  }
}

void* Traffic::receive(size_t offset, size_t size) {
  for (;; keep_waiting(deadline_, "posting a receive")) {
    if (void* request = duplex_.try_receive(offset, size)) return request;
  }
}

size_t Traffic::finish(void* request) {
  for (;; keep_waiting(deadline_, "waiting for a message")) {
    if (const auto size = duplex_.test(request)) return *size;
  }
}

void Traffic::verify(size_t size) {
  const auto in = duplex_.in().first(size + guard_size);
  std::fill(in.begin(), in.end(), guard);
  for (size_t i = 0; i < size; ++i) duplex_.out()[i] = pattern(i, size, leads_);

  // One way at a time: a plugin need only advance the connection that is being tested.
  if (leads_) finish(send(0, size));
  const size_t arrived = finish(receive(0, in.size()));
  if (!leads_) finish(send(0, size));

  if (arrived != size) {
    throw Error(Status::internal_error, "{} bytes were sent and {} arrived", size, arrived);
  }
  for (size_t i = 0; i < in.size(); ++i) {
    if (in[i] == (i < size ? pattern(i, size, !leads_) : guard)) continue;
    throw Error(Status::internal_error, "wrong data at byte {} of a message of {}", i, size);
  }
}

// The leader ends the rally with an empty message.
double Traffic::latency(size_t size, SteadyClock::duration duration) {
  if (!leads_) {
    while (finish(receive(0, size)) != 0) finish(send(0, size));
    return 0;
  }
  std::vector<double> round_trips;
  const auto end = SteadyClock::now() + duration;
  for (auto start = SteadyClock::now(); round_trips.empty() || start < end;) {
    void* const answer = receive(0, size);
    finish(send(0, size));
    finish(answer);
    const auto now = SteadyClock::now();
    round_trips.push_back(in_seconds(now - std::exchange(start, now)));
  }
  finish(send(0, 0));
  return median(std::move(round_trips)) / 2;
}

// Empty messages say "ready" and "go", and the receiver starts its clock. Each message begins with
// its number. The stream ends with an empty message for each receive that is still open.
double Traffic::stream(bool sends, size_t size, SteadyClock::duration duration) {
  if (!sends) return receive_stream(size);
  send_stream(size, duration);
  return 0;
}

void Traffic::send_stream(size_t size, SteadyClock::duration duration) {
  finish(send(0, 0));
  finish(receive(0, size));
  std::array<void*, stream_depth> open{};
  const auto end = SteadyClock::now() + duration;
  for (uint64_t number = 0, empties = 0; empties < stream_depth; ++number) {
    const size_t slot = number % stream_depth;
    if (open[slot] != nullptr) finish(open[slot]);
    if (empties > 0 || (number > 0 && SteadyClock::now() > end)) ++empties;
    std::memcpy(&duplex_.out()[slot * size], &number, sizeof number);
    open[slot] = send(slot * size, empties > 0 ? 0 : size);
    if (empties == stream_depth) std::rotate(open.begin(), open.begin() + slot + 1, open.end());
  }
  for (void* request : open) finish(request);
}

double Traffic::receive_stream(size_t size) {
  finish(receive(0, size));
  std::array<void*, stream_depth> open{};
  for (size_t slot = 0; slot < stream_depth; ++slot) open[slot] = receive(slot * size, size);
  const auto start = SteadyClock::now();
  finish(send(0, 0));

  uint64_t number = 0;
  auto last = start;
  for (; finish(open[number % stream_depth]) != 0; ++number) {
    last = SteadyClock::now();
    const size_t slot = number % stream_depth;
    if (std::memcmp(&duplex_.in()[slot * size], &number, sizeof number) != 0) {
      throw Error(Status::internal_error, "message {} of a stream is out of order", number);
    }
    open[slot] = receive(slot * size, size);
  }
  for (size_t i = 1; i < stream_depth; ++i) finish(open[(number + i) % stream_depth]);
  return number / in_seconds(last - start);
}

}  // namespace weft
