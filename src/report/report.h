// What a process knows of its traffic and its waits. Counters run from the opening of the device.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/settings.h"
#include "base/text.h"
#include "report/communicator.h"
#include "report/recorder.h"
#include "report/waits.h"

namespace weft {

struct RailReport {
  std::string name;
  std::string provider;
  uint64_t sent_bytes = 0;
  uint64_t received_bytes = 0;
  uint64_t retries = 0;
  uint64_t errors = 0;
  uint64_t failovers = 0;
};

enum class PathState { up, slow, down };

// From one of our rails to one of a peer's. A pair that has never been tried has no report.
struct PathReport {
  std::string rail;
  uint32_t peer_rail = 0;  // its place among the rails of the peer's device
  PathState state = PathState::up;
  uint64_t sent_bytes = 0;
  Time busy{};  // with bytes in flight
  uint64_t failovers = 0;
};

// How to put a query to a process. Like `Access`, it is in no dump.
struct QueryContact {
  std::string password;  // in hexadecimal
  std::vector<std::pair<std::string, uint16_t>> addresses;
};

// A process's own part of the secrets for queries, in hexadecimal. Both are empty unless Weft is
// its network.
struct Access {
  std::string password;
  std::string key;  // derived from WEFT_KEY_FILE, if that is set. It never leaves the host.
};

inline std::string secret_text(std::span<const std::byte> bytes) {
  std::string text;
  for (const std::byte byte : bytes) text += format("{:02x}", static_cast<unsigned>(byte));
  return text;
}

struct PeerReport {
  Identity who;
  std::string lost;   // the cause; empty while it is not lost
  std::string phase;  // "connect", "send" or "receive"; empty while it is not awaited
  Time silence{};     // while it is awaited: since it last sent anything or answered a ping
  Waits waits;
  uint64_t sent_bytes = 0;
  uint64_t received_bytes = 0;
  uint64_t sent_messages = 0;
  uint64_t received_messages = 0;
  Histogram message_times;  // of a sample of the sends
  // The same at both ends. It tells apart the entries for several devices or shards of one process.
  uint32_t pair = 0;
  std::vector<PathReport> paths;
  QueryContact contact;
};

// Sums over all the peers that a device has had, so they do not fall when one leaves.
struct Totals {
  Time receive_wait{};
  Time data_wait{};
  Time wire_wait{};
  uint64_t sent_messages = 0;
  uint64_t received_messages = 0;
  Histogram message_times;
  uint64_t sent_payload = 0;  // in bytes before compression; a rail counts them after it
  uint64_t received_payload = 0;

  static Totals of(const PeerReport& peer) {
    return {peer.waits.receive,     peer.waits.data,    peer.waits.wire, peer.sent_messages,
            peer.received_messages, peer.message_times, peer.sent_bytes, peer.received_bytes};
  }
  Totals& operator+=(const Totals& more) {
    receive_wait += more.receive_wait;
    data_wait += more.data_wait;
    wire_wait += more.wire_wait;
    sent_messages += more.sent_messages;
    received_messages += more.received_messages;
    message_times += more.message_times;
    sent_payload += more.sent_payload;
    received_payload += more.received_payload;
    return *this;
  }
};

// What is in force for a device's messages and puts.
struct Packing {
  Choice compress = Choice::off;
  bool encrypted = false;
};

// Each shard of a device has one, under the same name.
struct DeviceReport {
  std::string name;
  bool stuck = false;  // a call has held its lock for too long, so only the name is known
  Time sampled{};      // the sum of the times that were given to Waits::sample for one peer
  Time waiting{};      // the part of that in which any peer was awaited
  Totals totals;
  std::optional<Packing> packing;  // none from a release that reports no payload
  std::vector<RailReport> rails;
  std::vector<PeerReport> peers;
};

// One process at one moment.
struct Report {
  // One load of Weft. Processes that share a host name and pid may also start in one microsecond.
  using Run = std::pair<Time, uint64_t>;
  Run run() const { return {started, token}; }

  Identity who;
  Time started{};  // wall time
  Time taken{};    // wall time
  std::vector<DeviceReport> devices;
  std::vector<RecordedEvent> events;
  std::vector<CommunicatorReport> communicators;
  Access access;
  uint64_t token = 0;  // random, or 0 from a release that has none
};

// Two reports of one process. Their difference says what it has been doing lately.
struct Dump {
  DumpReason reason = DumpReason::asked;
  bool answered = true;  // if not, `now` says only who was asked, and when
  std::optional<Report> earlier;
  Report now;
};

}  // namespace weft
