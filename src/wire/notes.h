// The notes that cross the sideband.
#pragma once

#include "host/interfaces.h"
#include "wire/format.h"

namespace weft::wire {

inline constexpr size_t largest_note = 128 << 10;

// Where a device accepts sideband sockets.
struct SidebandAddress {
  IpAddress address;
  uint16_t port;  // 0 for none
};

using SidebandAddresses = std::array<SidebandAddress, 4>;

// A random secret of a process. Only those who know it can query the process, or call it where it
// encrypts.
using Password = std::array<std::byte, 12>;

// Whether a process encrypts. Any value but these two is a fingerprint of its key file.
enum class Protection : uint16_t { none, without_key };

// What a device can do. Both ends derive the same Agreement from the two offers.
struct Offer {
  // The bits of `abilities`.
  static constexpr uint8_t write = 1;
  static constexpr uint8_t tagged = 2;
  static constexpr uint8_t wide_data = 4;       // completion data has eight bytes
  static constexpr uint8_t write_lengths = 8;   // a write's completion gives the target its length
  static constexpr uint8_t proves_writes = 16;  // a write's success means that it has arrived
  static constexpr uint8_t proves_sends = 32;   // and a tagged send's
  static constexpr uint8_t ring = 64;           // the NIC places a write without the CPU's help
  static constexpr uint8_t bulk_links = 128;    // links are cheap, and more of them carry more

  struct Place {
    IpAddress address;
    uint8_t prefix_bits;  // 0 for none
  };
  struct Rail {
    Place first;
    Place in_ipv6;  // where the first is of IPv4
    uint8_t workers;
    uint8_t speed_class;   // of an IP interface: how many bits its speed in Mbit/s has
    uint8_t jumbo_frames;  // likewise

    bool is_like(const Rail& other) const {
      return speed_class == other.speed_class && jumbo_frames == other.jumbo_frames;
    }
    const Place& facing(const Rail& other) const {
      return in_ipv6.prefix_bits > 0 && other.first.address.needs_ipv6() ? in_ipv6 : first;
    }
  };

  uint32_t frame_size;
  uint32_t eager_max;
  uint32_t largest_transfer;
  uint32_t send_proof_limit;  // `proves_sends` holds for chunks that are shorter than this
  uint32_t seals;             // it encrypts frames and chunks
  uint8_t abilities;
  uint8_t forced;     // the carrier that the user asked for, if any
  uint8_t preferred;  // the one that suits the provider
  uint8_t rail_count;
  uint32_t standby_count;  // the last of the rails
  uint32_t gpu_direct;     // its buffers may be in GPU memory
  std::array<Rail, max_rails> rails;
};

// The first note in each direction on every socket. Its tail is the values of NCCL's variables on
// which all ranks must agree, a "NAME=value" line for each. A '~' before the name means that
// a difference draws only a warning.
struct Hello {
  static constexpr Type type = Type::hello;
  uint32_t magic;
  uint32_t version;
  uint64_t from_device;
  uint64_t to_device;   // known only from a handle, so it keeps strangers out
  uint64_t token;       // the writer's name for the reader
  uint64_t your_token;  // 0 until it is known
  SidebandAddresses addresses;
  Offer offer;
  std::array<char, 64> host;
  std::array<char, 64> job;
  uint32_t pid;
  int32_t rank;
  Password password;
  uint32_t unused;
};

// It follows the hello on every socket that is encrypted.
struct DataKey {
  static constexpr Type type = Type::data_key;
  std::array<std::byte, 32> secret;  // with which the writer seals its frames and chunks
};

// In place of a hello, and in the clear: the two ends differ in encryption, so they cannot talk.
// The listener answers with its own, and each can then name the other in its error.
struct Mismatch {
  static constexpr Type type = Type::mismatch;
  uint64_t device;  // these two are from the listener's handle
  uint64_t listener;
  std::array<char, 64> host;
  uint32_t pid;
  Protection protection;
  uint16_t unused;
};

template <Type T>
struct EmptyNote {
  static constexpr Type type = T;
  uint32_t unused;
};

// A ping is answered whatever the device is doing, so it shows that the process runs.
using Ping = EmptyNote<Type::ping>;
using Pong = EmptyNote<Type::pong>;
// A poll request is answered only after the device was polled, so silence on a link is the link's
// fault.
using PollRequest = EmptyNote<Type::poll_request>;
using Answer = EmptyNote<Type::answer>;
// The writer is about to close the socket by choice. A socket that ends without this note has lost
// its process.
using Goodbye = EmptyNote<Type::goodbye>;
// The writer has another socket to the reader, who should close this one.
using Spare = EmptyNote<Type::spare>;

// One end of a link. While it is open its tail is the endpoint's address.
struct LinkState {
  static constexpr Type type = Type::link_state;
  enum class State : uint16_t {
    open,
    followed,   // closed because the other end was
    withdrawn,  // closed by choice
    failed,
    broken,  // its connection ended, as it does when the other end closes
  };
  uint32_t epoch;
  uint16_t link;
  State state;
  // In this epoch: the writes and tagged sends that the reader has to see before nothing more can
  // arrive. It counts once the link is closed.
  uint64_t chunks_sent;
  // Where the reader may write frames over this link, if `has_ring`.
  uint64_t has_ring;
  uint64_t ring_address;
  uint64_t ring_key;
};

// A piece of the record stream, as its tail, from a process that cannot wait for it to be
// acknowledged.
struct Spill {
  static constexpr Type type = Type::spill;
  uint64_t offset;
};

// The answer to a Spill.
struct Received {
  static constexpr Type type = Type::received;

  uint64_t position;  // up to which the stream has arrived
};

static_assert(sizeof(Offer) == 328 && sizeof(Hello) == 592 && sizeof(LinkState) == 40);

}  // namespace weft::wire
