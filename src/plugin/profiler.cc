// The profiler tables. Every call succeeds: after a failed `init` NCCL would release the library
// twice. The calls for events neither wait nor allocate, and follow no pointer that NCCL kept.
#include "weft/abi/profiler.h"

#include <bit>

#include "plugin/guard.h"
#include "plugin/profiler_life.h"
#include "report/communicators.h"
#include "report/recorder.h"

namespace weft {
namespace {

using Stamps = OperationLog::Stamps;

// What NCCL holds as a context or as an event's handle, in the guise of a pointer.
struct Handle {
  enum Kind : uint64_t { none, communicator, call, operation, channel, inert };

  Kind kind : 3;
  uint64_t place : 12;
  uint64_t serial : 49;

  static Handle from(void* pointer) { return std::bit_cast<Handle>(pointer); }
  void* pointer() const { return std::bit_cast<void*>(*this); }
  OperationLog* log_if(Kind wanted) const { return kind == wanted ? log_at(place) : nullptr; }
};
static_assert(most_logs == 1 << 12);

// NCCL skips `finalize` for a null context, so an unrecorded communicator has one too.
template <int V>
Status init(void** context, int* mask, const char* name, uint64_t id, int hosts, int ranks,
            int rank, abi::Logger logger) {
  return guarded_clean_up("profiler init", [&] {
    required(context, "context") = Handle{Handle::inert, 0, 0}.pointer();
    const CommunicatorReport communicator{
        .id = id,
        .name = printable(std::string_view(name != nullptr ? name : "").substr(0, longest_name)),
        .ranks = ranks,
        .rank = rank,
        .hosts = hosts};
    if (const auto place = start_recording(communicator, required(mask, "mask"), V, logger)) {
      *context = Handle{Handle::communicator, *place, 0}.pointer();
    }
  });
}

Status finalize(void* context) {
  return guarded_clean_up("profiler finalize", [&] {
    if (OperationLog* log = Handle::from(context).log_if(Handle::communicator))
      stop_recording(*log);
  });
}

// Reports give whole microseconds, and only those show in which order a thread has used its
// communicators. So a launch on another communicator gets a later one.
Time launch_time(const OperationLog& log) {
  constinit thread_local std::pair<const OperationLog*, Time> last{};
  const Time now = wall_time();
  const Time earliest = last.second + (last.first != &log ? 1us : 0us);
  const bool clock_was_set_back = earliest - now > 1ms;
  last = {&log, clock_was_set_back ? now : std::max(now, earliest)};
  return last.second;
}

// The first thread of a kernel stamps its end, and only on a ring does that thread have the last
// step.
Handle launch(Handle context, OperationLog& log, const Call& call,
              const char* algorithm = nullptr) {
  const bool ends_early =
      call.is_barrier() && algorithm != nullptr && algorithm != std::string_view("RING");
  const Stamps stamps = ends_early ? Stamps::start_and_early_end : Stamps::start_and_end;
  return {Handle::operation, context.place, log.launch(call, launch_time(log), stamps)};
}

bool is_broadcast(const char* name) {
  return name != nullptr && name == std::string_view("Broadcast");
}

// From 2.29.2 on NCCL shows a broadcast only as the program's call. Once there are graphs, that
// misses the replays, and may overtake the launches, which a thread of CUDA's then shows.
void record_broadcast(OperationLog& log, const Call& call) {
  kernel_times.note_broadcast(log, call.root);
  if (kernel_times.has_seen_graphs()) return log.distrust_numbers();
  log.launch({Function::broadcast, DataType::int8, call.root, call.bytes()}, launch_time(log),
             Stamps::nothing);
}

// The calls of the program get no handle. With one, NCCL's RAS would count the replays of graphs,
// and could then report ranks as unequal.
template <int V>
Handle record(Handle context, OperationLog& log, const abi::Event<V>& event) {
  switch (uint64_t{event.type}) {
    case abi::event_group:  // NCCL 2.27 shows no operation of a group that has no handle
      return {V == 4 ? Handle::inert : Handle::none, 0, 0};
    case abi::event_group_call:
      kernel_times.note_group();
      log.set_in_call(true);
      return {Handle::call, context.place, 0};
    case abi::event_collective_call:
      if (event.collApi.graphCaptured) kernel_times.note_capture(log);
      if (is_broadcast(event.collApi.func)) {
        record_broadcast(log, Call::named(event.collApi.func, event.collApi.datatype,
                                          event.collApi.root, event.collApi.count));
      }
      return {};
    case abi::event_p2p_call:
      if (event.p2pApi.graphCaptured) kernel_times.note_capture(log);
      return {};
    case abi::event_collective:
      if (V >= 5 && is_broadcast(event.coll.func)) return {};
      return launch(
          context, log,
          Call::named(event.coll.func, event.coll.datatype, event.coll.root, event.coll.count),
          event.coll.algo);
    case abi::event_p2p:
      return launch(
          context, log,
          Call::named(event.p2p.func, event.p2p.datatype, event.p2p.peer, event.p2p.count));
    case abi::event_kernel_channel: {
      const Handle parent = Handle::from(event.parentObj);
      if (parent.kind != Handle::operation || parent.place != context.place) return {};
      log.start_channel(parent.serial, event.kernelCh.channelId, event.kernelCh.pTimer);
      return {Handle::channel, parent.place, parent.serial};
    }
    default: return {};
  }
}

// Under PXN the context may be another process's. That happens only for the proxy's own events,
// which are not asked for, and which `record` ignores if somebody else has set their bits.
template <int V>
Status start_event(void* context, void** handle, abi::Event<V>* event) {
  if (handle == nullptr) return Status::success;
  const Handle communicator = Handle::from(context);
  OperationLog* const log = communicator.log_if(Handle::communicator);
  *handle =
      log != nullptr && event != nullptr ? record(communicator, *log, *event).pointer() : nullptr;
  return Status::success;
}

// The stop of an operation means only that it has been launched.
Status stop_event(void* handle) {
  if (OperationLog* log = Handle::from(handle).log_if(Handle::call)) log->set_in_call(false);
  return Status::success;
}

Status record_state(void* handle, int state, abi::EventState* argument) {
  if (state != abi::state_kernel_channel_stop || argument == nullptr) return Status::success;
  const Handle channel = Handle::from(handle);
  if (OperationLog* log = channel.log_if(Handle::channel)) {
    log->stop_channel(channel.serial, argument->pTimer);
  }
  return Status::success;
}

Status init_v5(void** context, uint64_t id, int* mask, const char* name, int hosts, int ranks,
               int rank, abi::Logger logger) {
  return init<5>(context, mask, name, id, hosts, ranks, rank, logger);
}

template <int V>
constexpr abi::ProfilerTable<V> make_profiler(
    decltype(abi::ProfilerTable<V>::init) start) noexcept {
  return {"Weft", start, start_event<V>, stop_event, record_state, finalize};
}

}  // namespace
}  // namespace weft

extern "C" {
WEFT_EXPORT auto ncclProfiler_v4 = weft::make_profiler<4>(weft::init<4>);
WEFT_EXPORT auto ncclProfiler_v5 = weft::make_profiler<5>(weft::init_v5);
}
