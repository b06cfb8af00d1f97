// Simulated hosts, with their clock and their sidebands. It knows no layer above the link layer.
#pragma once

#include <list>

#include "link/peers.h"
#include "simulation/fabric.h"

namespace weft::sim {

// What the NICs are like. Each imitates the row of one real provider.
enum class Provider { tcp, rxm, efa_direct, efa, cxi };

struct Shape {
  Provider provider = Provider::efa_direct;
  CarrierChoice carrier = CarrierChoice::automatic;
  size_t hosts = 2;
  size_t rails = 1;     // of each host
  size_t standbys = 0;  // more
  size_t eager_max = 64;
  bool gpu_direct = false;  // the NICs reach GPU memory
  bool crossed = false;     // the second host's cables are in the opposite order
  size_t bulk_links = 64;   // that each host can afford
  size_t memory = 1 << 20;  // for credit and copies
  bool local = false;       // all are processes of one host
  bool encrypts = false;
  bool compresses = false;
  size_t frame_size = 512;  // small, so that short messages take every path
  Time delay{};             // one way

  static Shape random(Dice& dice);
};

class World;

// Notes keep their order, as on a socket, and wait until the world moves them.
class SimSideband final : public Sideband {
 public:
  explicit SimSideband(uint64_t token) : token_(token) {}

  uint64_t token() const override { return token_; }
  Secret data_key() override { return derive_secret(wire::bytes_of(token_), "simulation"); }
  News take_news() override { return std::exchange(news_, {}); }
  std::string obstacle() override { return {}; }
  void hang_up() override { closed_ = true; }

 private:
  friend class World;

  void send_note(wire::Bytes note, bool /*expects_answer*/) override {
    if (!closed_) outgoing_.emplace_back(note.begin(), note.end());
  }

  const uint64_t token_;
  std::deque<std::vector<std::byte>> outgoing_;
  News news_;
  bool closed_ = false;
  bool end_told_ = false;
};

// What a process is given from outside. Its owner builds the layers, and says where they are.
struct Host {
  struct NicInfo {
    fi_info info{};
    fi_tx_attr tx{};
    fi_rx_attr rx{};
    fi_ep_attr endpoint{};
    fi_domain_attr domain{};
    fi_fabric_attr fabric{};
  };

  std::deque<NicInfo> infos;
  std::deque<Port> ports;
  std::vector<Nic> nics;
  Settings settings;
  Tuning tuning;
  wire::Hello hello{};
  std::string nccl_values;
  AwakeClock clock;
  std::vector<std::shared_ptr<SimSideband>> sidebands;  // by host

  std::unique_ptr<Resources> resources;
  Rails* rails = nullptr;
  Peers* peers = nullptr;
  Rail* opening = nullptr;
  bool dead = false;
};

class World {
 public:
  World(uint64_t seed, const Shape& shape);

  Dice dice;
  Fabric fabric{dice, now};
  std::deque<Host> hosts;

  static Time now();
  static void pass(Time time);

  // Host `from`'s peer for host `to`. Their sideband opens at the first call for either.
  Peer& peer(size_t from, size_t to);
  // Null once it has been forgotten.
  Peer* find_peer(size_t from, size_t to);

  // Moves one note, if any waits.
  bool move_note();
  // The sockets between two hosts break with their notes, and a new one is made.
  void redial(size_t a, size_t b);
  // Makes a note arrive, as if the peer had sent it.
  void forge_note(size_t from, size_t to, wire::Bytes note);
  // Does the monitor's work, and a step of the rail opener's.
  void tick(Host& host);
  void kill(size_t host);

  // Lets everything take its turn until `over`, passing time when nothing moves. `turn` is the
  // applications'; it returns whether they did anything. False after `limit`.
  bool run_until(
      const std::function<bool()>& over, Time limit = 30s,
      const std::function<bool()>& turn = [] { return false; });

 private:
  void add_host(const Shape& shape);
  void greet(size_t from, size_t to);
  bool move_note(size_t from, size_t to);

  Quirks quirks_;
};

}  // namespace weft::sim
