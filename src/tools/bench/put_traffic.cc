#include "tools/bench/put_traffic.h"
#include "base/statistics.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <utility>

namespace weft {

PutTraffic::Segment::Segment(const RmaComm& comm, std::span<std::byte> memory)
    : comm_(comm), handles_(comm.register_segment(memory.data(), memory.size(), abi::ptr_host)) {}

PutTraffic::PutTraffic(const RmaComm& comm, int rank, size_t largest,
                       SteadyClock::duration patience)
    : comm_(comm),
      rank_(rank),
      peer_(1 - rank),
      patience_(patience),
      buffers_(stream_depth * largest),
      source_(comm, buffers_.out()),
      target_(comm, buffers_.in()),
      signal_segment_(comm, {signals_.data(), signals_.size()}) {
  const std::span out = buffers_.out();
  for (size_t i = 0; i < out.size(); ++i) out[i] = pattern(i, 0, rank_ == 0);
}

uint64_t PutTraffic::gained(Word word) const {
  uint64_t& now = reinterpret_cast<uint64_t*>(signals_.data())[word];
  return std::atomic_ref(now).load(std::memory_order_acquire) - before_[word];
}

RmaSignal PutTraffic::adding(Word word, uint64_t value) const {
  return {signal_segment_.at(word * sizeof(uint64_t)), abi::signal_add, value};
}

template <class Condition>
void PutTraffic::await(const char* for_what, Condition condition) const {
  while (!condition()) {
    comm_.progress();
    if (condition()) return;
    keep_waiting(deadline_, for_what);
  }
}

void PutTraffic::finish(void* request) const {
  await("waiting for a one-sided request", [&] { return comm_.test(request); });
}

void PutTraffic::signal(Word word, uint64_t value) const {
  finish(comm_.put({}, {}, 0, peer_, adding(word, value)));
}

// Returns once both ends have cleared their targets.
void PutTraffic::begin_run(SteadyClock::duration duration) {
  deadline_ = SteadyClock::now() + duration + patience_;
  std::ranges::fill(buffers_.in(), std::byte{0});
  for (const Word word : {operations, total}) before_[word] += gained(word);
  signal(ready, 1);
  ++runs_;
  await("waiting for the other process", [&] { return gained(ready) >= runs_; });
}

void PutTraffic::verify(size_t bytes) const {
  const std::span in = buffers_.in();
  for (size_t i = 0; i < in.size(); ++i) {
    if (in[i] == (i < bytes ? pattern(i, 0, peer_ == 0) : std::byte{0})) continue;
    throw Error(Status::internal_error, "wrong data at byte {} of a one-sided target", i);
  }
}

void* PutTraffic::start(Kind kind, size_t size, uint64_t number, bool more) const {
  const RmaPlace from = source_.at(number % stream_depth * size);
  const RmaPlace to = target_.at(from.offset);
  const RmaRoute route(peer_, 0, more);
  if (kind == Kind::get) return comm_.get(from, to, size, route);
  if (kind == Kind::put) return comm_.put(from, to, size, route);
  return comm_.put(from, to, size, route, adding(operations, 1));
}

// Returns how many there were.
uint64_t PutTraffic::start_all(Kind kind, size_t size, Pace pace,
                               SteadyClock::duration duration) const {
  const auto end = SteadyClock::now() + duration;
  std::deque<void*> open;
  uint64_t count = 0;
  do {
    for (size_t left = std::min(pace.run, pace.open - open.size()); left > 0; --left) {
      open.push_back(start(kind, size, count++, pace.hints && left > 1));
    }
    comm_.progress();
    await("waiting for a one-sided request", [&] {
      while (!open.empty() && comm_.test(open.front())) open.pop_front();
      return open.size() < pace.open;
    });
  } while (SteadyClock::now() < end);
  for (void* request : open) finish(request);
  return count;
}

// The last signal shows after all the data, and says how many operations there were.
double PutTraffic::stream(Kind kind, size_t size, Pace pace, SteadyClock::duration duration) {
  begin_run(duration);
  const auto begin = SteadyClock::now();
  uint64_t count = 0;
  if (rank_ == 0) {
    count = start_all(kind, size, pace, duration);
    if (void* flush = kind == Kind::get ? comm_.start_flush(target_.at(0).segment) : nullptr) {
      finish(flush);
    }
    signal(total, count);
  } else {
    await("waiting for a signal", [&] { return (count = gained(total)) != 0; });
  }
  const double time = in_seconds(SteadyClock::now() - begin);

  if (rank_ != (kind == Kind::get ? 0 : 1)) return 0;
  verify(std::min<uint64_t>(count, stream_depth) * size);
  if (kind == Kind::put_with_signal && gained(operations) != count) {
    throw Error(Status::internal_error, "{} signals were sent and {} arrived", count,
                gained(operations));
  }
  return count / time;
}

double PutTraffic::round_trip(size_t size, SteadyClock::duration duration) {
  begin_run(duration);
  std::deque<void*> open;
  const auto put = [&] { open.push_back(start(Kind::put_with_signal, size, 0, false)); };
  const auto await_put = [&](uint64_t number) {
    await("waiting for a signal", [&] {
      if (!open.empty() && comm_.test(open.front())) open.pop_front();
      return open.size() < stream_depth && (gained(operations) >= number || gained(total) != 0);
    });
    return gained(total) == 0;
  };

  std::vector<double> times;
  if (rank_ == 0) {
    const auto end = SteadyClock::now() + duration;
    for (auto begin = SteadyClock::now(); times.empty() || begin < end;) {
      put();
      await_put(times.size() + 1);
      const auto now = SteadyClock::now();
      times.push_back(in_seconds(now - std::exchange(begin, now)));
    }
    signal(total, times.size());
  } else {
    for (uint64_t number = 1; await_put(number); ++number) put();
  }
  for (void* request : open) finish(request);
  verify(size);
  return times.empty() ? 0 : median(std::move(times));
}

}  // namespace weft
