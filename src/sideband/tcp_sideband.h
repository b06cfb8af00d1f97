// A sideband of TCP sockets.
//
// One socket is enough while it answers. When it does not, every address of the peer is dialled,
// and notes go over all that connect. Some seconds later all but one are closed again.
#pragma once

#include <atomic>
#include <list>
#include <mutex>

#include "base/clock.h"
#include "sideband/privacy.h"
#include "sideband/sideband.h"
#include "sideband/socket.h"

namespace weft {

// What a device says first on each socket.
struct Greeting {
  wire::Hello hello{};
  std::string nccl_values;
};

// Empty unless `note` is a hello of this wire version for the device `our_device`.
std::optional<wire::Hello> read_hello(const wire::Record& note, uint64_t our_device);

// One way to call a peer.
struct Destination {
  wire::SidebandAddress place;
  const Interface* through = nullptr;  // instead of the NIC that the kernel would choose
  bool is_ours_too = false;            // as it is for a peer on this host
};

// It has a lock of its own, so that the monitor can answer pings whatever the device is doing.
class TcpSideband final : public Sideband {
 public:
  // The best of `destinations` comes first. `ours` and `privacy` must outlive it.
  TcpSideband(int epoll, const Greeting& ours, const Privacy& privacy, uint64_t their_device,
              const wire::Password& their_password, std::span<const Destination> destinations);

  uint64_t token() const override { return hello_.token; }
  Secret data_key() override;
  News take_news() override;
  std::string obstacle() override;
  void hang_up() override;

  // For the server.
  void call();
  // Whether the peer that sent `hello` means this very sideband.
  bool answers_to(const wire::Hello& hello);
  void attach(Socket socket, const wire::Record& hello);
  void read();
  void tick();
  void end(const std::string& cause);
  bool over() const { return over_; }

 private:
  static constexpr int accepted = -1;

  struct Call {
    Socket socket;
    int attempt;  // by which we dialled, or `accepted`
    bool greeted = false;
    bool spare = false;  // its end means nothing
  };

  // The latest dial of one address.
  struct Attempt {
    Destination to;
    SteadyClock::time_point at{};
    int error = 0;  // as in Socket
  };

  void send_note(wire::Bytes note, bool expects_answer) override;
  void expect_answer();
  Call& add(Socket socket, int attempt);
  void dial(int attempt);
  bool try_to_dial(int attempt);
  bool is_overdue(Time waited) const;
  void dial_all();
  void drop_spare_calls();
  void read_all();
  bool read(Call& call);
  bool on_note(Call& call, const wire::Record& note);
  void share_data_key(const TlsSession& session);
  bool matches(const wire::Hello& hello) const;
  void on_loss(const Call& call, int error);
  std::string answers() const;
  void declare_gone(const std::string& cause);
  void close_all();

  const int epoll_;
  const std::string& nccl_values_;
  const Privacy& privacy_;
  const wire::Password their_password_;
  std::mutex mutex_;
  wire::Hello hello_;
  std::optional<wire::DataKey> data_key_;
  std::list<Call> calls_;
  News news_;
  std::atomic<bool> has_news_ = false;
  std::atomic<bool> over_ = false;
  std::atomic<bool> needs_tick_ = false;

  using When = std::optional<SteadyClock::time_point>;
  When unanswered_since_;
  When reset_at_;
  When tidy_at_;
  SteadyClock::time_point asked_at_;
  std::vector<Attempt> attempts_;
};

}  // namespace weft
