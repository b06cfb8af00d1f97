#include "plugin/collnet_group.h"

#include "base/log.h"
#include "collective/class_memory.h"
#include "platform/nccl_values.h"
#include "platform/path_class.h"

namespace weft {
namespace {

// What a host knows. The hosts take the maximum of each field, so a minimum is negated.
struct PathSurvey {
  int64_t round_trip_ns;
  int64_t last_class_us;
  int64_t minus_megabits;
  int64_t ranks;
  int64_t minus_ranks;
};

PathSurvey maximum_over_hosts(PathSurvey survey, collective::Reducer& reducer,
                              const DeviceMesh& mesh) {
  auto& operation = reducer.start({abi::DataType::int64, abi::Operator::maximum}, &survey, &survey,
                                  sizeof survey / sizeof(int64_t));
  mesh.await("agree on their path", [&] { return reducer.test(operation); });
  return survey;
}

}  // namespace

CollNetGroup::Joined::Joined(Device& device, uint64_t context, std::span<const Handle> handles,
                             size_t host)
    : schedule(handles.size(), host),
      mesh(device, context, handles, schedule, collective::Reducer::memory_needed(schedule)),
      reducer(schedule, mesh, mesh.memory()) {}

void CollNetGroup::join(Device& device, uint64_t context, uint64_t communicator,
                        std::span<void* const> handles, uint64_t listener) {
  std::vector<Handle> checked;
  for (const void* bytes : handles) {
    checked.push_back(read_handle(bytes, device.plan().rails.front().provider));
  }
  // NCCL lists the handles by rank, and numbers the hosts by their first ranks. The two orders
  // differ where a host's ranks are not neighbours, so the number that it gives is of no use.
  const auto own = std::ranges::find(checked, listener, &Handle::listener);
  if (own == checked.end()) throw Error(Status::invalid_argument, "No handle is the listener's");
  auto joined = std::make_unique<Joined>(device, context, checked, own - checked.begin());
  if (!device.settings().path_class) calibrate(*joined, device, communicator, checked);
  joined_ = std::move(joined);
}

// All that follows the reduction is a pure function of its result, which is the same on every host.
void CollNetGroup::calibrate(Joined& joined, const Device& device, uint64_t communicator,
                             std::span<const Handle> handles) {
  std::vector<std::string> addresses;
  for (const Handle& handle : handles) addresses.push_back(handle.addresses[0].address.text());
  const collective::ClassMemory memory(std::move(addresses));
  const std::chrono::microseconds own_last_class = memory.recall();
  const size_t own_ranks = collective::count_mailboxes(communicator);
  const PathSurvey all = maximum_over_hosts(
      {.round_trip_ns = joined.mesh.round_trip().count(),
       .last_class_us = own_last_class.count(),
       .minus_megabits =
           -static_cast<int64_t>(device.plan().megabits_per_second(device.settings())),
       .ranks = static_cast<int64_t>(own_ranks),
       .minus_ranks = -static_cast<int64_t>(own_ranks)},
      joined.reducer, joined.mesh);

  const collective::Verdict verdict{
      .path = {classify_round_trip(Time(all.round_trip_ns), all.last_class_us * 1us),
               static_cast<size_t>(std::max<int64_t>(-all.minus_megabits, 1))},
      .ranks = all.ranks == -all.minus_ranks ? own_ranks * handles.size() : 0};
  if (collective::post_verdict(communicator, verdict) != own_ranks) {
    throw Error(Status::system_error, "The class of path did not reach every rank of this host");
  }
  if (verdict.path.round_trip != own_last_class) memory.keep(verdict.path.round_trip);
  log::info("The {} hosts measured a round trip of {} us. WEFT_PATH_CLASS={} pins their class{}",
            handles.size(), all.round_trip_ns / 1000, path_class_text(verdict.path),
            buffer_to_fill(verdict.path) > usual_nccl_buffer
                ? ", and gives NCCL the larger buffers that this path needs"
                : "");
}

collective::Reducer& CollNetGroup::reducer() {
  if (!joined_) throw Error(Status::invalid_usage, "The hosts of this group never connected");
  return joined_->reducer;
}

}  // namespace weft
