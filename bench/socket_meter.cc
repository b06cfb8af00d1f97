// The limit for any TCP transport: a ring of ranks that only pump bytes through plain sockets,
// with a thread at each end of each stream.
#include <sys/socket.h>

#include <atomic>

#include "base/status.h"
#include "hosts.h"
#include "meter.h"
#include "system.h"
#include "threads.h"

namespace weft::bench {
namespace {

// NCCL's own step and buffer sizes, so that the caches help no more than they help NCCL.
constexpr size_t step_bytes = 512 << 10;
constexpr size_t buffer_bytes = 8 << 20;

struct End {
  Descriptor socket;
  std::vector<char> buffer;
  size_t steps = 0;
};

class SocketMeter : public Meter {
 public:
  SocketMeter(const MeterOptions& options, const Hosts& hosts)
      : ranks_(options.ranks), streams_(options.streams), threads_(2 * ranks_ * streams_) {
    for (unsigned rank = 0; rank < ranks_; ++rank) {
      EmulatedWire::Streams streams = hosts.connect(rank, (rank + 1) % ranks_, streams_);
      for (unsigned stream = 0; stream < streams_; ++stream) {
        ends_.push_back({std::move(streams.senders[stream])});
        ends_.push_back({std::move(streams.receivers[stream])});
      }
    }
    threads_.run([&](unsigned end) {
      const unsigned sender = end / 2 / streams_;
      hosts.enter(sends(end) ? sender : (sender + 1) % ranks_);
      ends_[end].buffer.assign(buffer_bytes, more);
    });
  }

  std::string describe() const override { return "plain sockets"; }

  Sample measure(const Turn& turn) override {
    const double cpu_start = cpu_seconds();
    const double start = wall_seconds();
    std::atomic<size_t> received = 0;
    threads_.run([&](unsigned end) {
      if (sends(end)) {
        send_until(ends_[end], start + turn.duration);
      } else {
        received += receive_all(ends_[end]);
      }
    });
    const double elapsed = wall_seconds() - start;
    const double bytes_per_second = static_cast<double>(received) / ranks_ / elapsed;
    return {turn.point.bus_bytes(ranks_) / bytes_per_second,
            (cpu_seconds() - cpu_start) / elapsed / ranks_};
  }

 private:
  // The first byte of a step says whether another follows.
  static constexpr char last = 0;
  static constexpr char more = 1;

  static bool sends(unsigned end) { return end % 2 == 0; }

  static char* next_step(End& end) { return &end.buffer[end.steps++ * step_bytes % buffer_bytes]; }

  static void expect_whole_step(long moved) {
    if (checked(moved, "move data") != step_bytes) throw Error(Status::system_error, "stream cut");
  }

  static void send_until(End& end, double deadline) {
    for (char mark = more; mark == more;) {
      char* step = next_step(end);
      step[0] = mark = wall_seconds() < deadline ? more : last;
      expect_whole_step(send(end.socket.get(), step, step_bytes, MSG_NOSIGNAL));
    }
  }

  static size_t receive_all(End& end) {
    for (size_t bytes = step_bytes;; bytes += step_bytes) {
      char* step = next_step(end);
      expect_whole_step(recv(end.socket.get(), step, step_bytes, MSG_WAITALL));
      if (step[0] == last) return bytes;
    }
  }

  unsigned ranks_;
  unsigned streams_;
  std::vector<End> ends_;  // a sender, then a receiver on the next rank, and so on
  Threads threads_;
};

}  // namespace

std::unique_ptr<Meter> make_socket_meter(const MeterOptions& options, const Hosts& hosts) {
  return std::make_unique<SocketMeter>(options, hosts);
}

}  // namespace weft::bench
