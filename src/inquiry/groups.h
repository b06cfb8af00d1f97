// A job's communicators, put together from the records of their ranks.
#pragma once

#include <deque>
#include <span>

#include "inquiry/finding.h"
#include "report/report.h"

namespace weft::diagnosis {

// What is known of one process. Either report may be null.
struct Sighting {
  const Identity* who = nullptr;
  const Report* now = nullptr;
  const Report* earlier = nullptr;
  bool awaits_no_peer = false;  // it has peers on Weft's network, and nothing under way with them
};

inline bool is_untimed_broadcast(const RecordedOperation& it) {
  return it.call.function == Function::broadcast && it.state == RecordedOperation::State::untimed;
}

struct Group;
struct Worker;

// One rank of one communicator.
struct Member {
  const CommunicatorReport* now = nullptr;
  const CommunicatorReport* earlier = nullptr;
  Worker* worker = nullptr;
  const Group* group = nullptr;

  // Null unless the report lists it.
  const RecordedOperation* collective(uint64_t number) const;
  const RecordedOperation* p2p(Function function, int32_t peer, uint64_t number) const;
  uint64_t p2p_count(Function function, int32_t peer) const;
  // False if the report was cut down to its first exchanges, and the one with `peer` may be lost.
  bool tells_of(int32_t peer) const;
  // Whether it has kernel times, and a broadcast without them after which no kernel has started.
  bool may_be_in_broadcast() const;
};

// A process's use of one GPU. It has one queue of work, whatever communicators that is for.
struct Worker {
  size_t place = 0;  // among the workers
  size_t process = 0;
  Sighting sighting;
  std::string gpu;
  std::vector<const Member*> members;

  Time taken() const { return sighting.now->taken; }
  // Zero without an earlier report.
  Time watched() const { return sighting.earlier ? taken() - sighting.earlier->taken : Time{}; }
  Time last_active() const;
  // Like "rank 2 on node2 (GPU 0000:1b:00.0)".
  std::string name() const;
};

struct Group {
  // What is known of the time that its ranks have waited for one another, while they were watched.
  // `sampled` means that it is scaled up from their latest operations.
  enum class Waits { measured, sampled, unknown };

  std::vector<Member> members;    // those that have reported, in the order of their ranks
  std::vector<Member> namesakes;  // further logs of those ranks, where communicators share an id
  Waits waits = Waits::measured;

  const CommunicatorReport& description() const { return *members.front().now; }
  bool is_whole() const { return std::ssize(members) == description().ranks; }
  const Member* member(int32_t rank) const;
  // Like "ranks 4-7 of communicator 5f3a9c0e12d4b7a1".
  std::string missing_text() const;
};

using Members = std::vector<const Member*>;

// It points into the reports. A communicator that all of its ranks have closed is left out.
struct Groups {
  explicit Groups(std::span<const Sighting> sightings);
  Groups(const Groups&) = delete;

  std::deque<Worker> workers;
  std::vector<Group> all;
  std::deque<CommunicatorReport> copies;  // stand in for records that would mislead as they are
};

// Like "rank 2 on node2 (GPU 0000:1b:00.0)" or "ranks 0-3 on node1".
std::string names_of(const Members& members);
// Like "collective 17 (AllReduce of 8 float32) on communicator 5f3a9c0e12d4b7a1".
std::string operation_text(const Member& member, const RecordedOperation& operation);
// A finding about an operation of `member`, which lays the fault on `culprits`.
Finding finding_about(Finding::Kind kind, const Members& culprits, const Member& member,
                      const RecordedOperation& operation, std::string summary);

}  // namespace weft::diagnosis
