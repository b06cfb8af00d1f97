// The flight recorder: the process's last events, in fixed rings. It never sees payload.
//
// Any thread may call these under any lock. `record` and `request_dump` do not allocate.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "report/identity.h"

namespace weft {

// Since 1970, so that hosts can be compared.
Time wall_time();

// Each comment says what an event's detail is.
enum class EventKind {
  connected,  // the device
  left,       // none: the peer has said goodbye
  lost,       // the cause
  wait,       // what was awaited; the event is at the wait's end
  rail_down,  // the rail
  rail_slow,  // the rail
  rail_up,    // the rail
  abort,      // none: a connection was closed with requests under way
  error,      // its text
  unknown,    // from a later version
};

struct RecordedEvent {
  Time at{};  // wall time
  EventKind kind = EventKind::unknown;
  Identity peer;  // without its job; empty if the event concerns no peer
  std::string detail;
  Time duration{};
};

void record(EventKind kind, const Identity& peer, std::string_view detail = "", Time duration = {});
// The oldest first.
std::vector<RecordedEvent> recorded_events();

// In order of gravity. `asked` is for `weft stats --dump` and `weft why`.
enum class DumpReason { asked, stall, abort, failure };

// The stats server writes the dump at its next turn, if WEFT_DUMP_DIR is set.
void request_dump(DumpReason reason);
// The gravest reason given since the last call.
std::optional<DumpReason> take_dump_request();

}  // namespace weft
