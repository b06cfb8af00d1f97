#include "inquiry/habits.h"

#include <algorithm>

namespace weft::diagnosis {
namespace {

// A worker's launches on all of its communicators, the latest first, over the time that every one
// of their lists covers.
std::vector<uint64_t> history_of(const Worker& worker) {
  Time from{};
  Time until = Time::max();
  std::vector<std::pair<Time, uint64_t>> launches;
  for (const Member* member : worker.members) {
    const CommunicatorReport& record = *member->now;
    if (record.operations.empty()) continue;
    if (record.omitted > 0) from = std::max(from, record.operations.front().launched);
    if (record.omitted + record.operations.size() < record.launched) {
      until = std::min(until, record.operations.back().launched);
    }
    for (const RecordedOperation& it : record.operations) {
      launches.emplace_back(it.launched, record.id + it.call.digest());
    }
  }
  std::ranges::stable_sort(launches, {}, [](const auto& launch) { return launch.first; });
  std::vector<uint64_t> history;
  for (auto it = launches.rbegin(); it != launches.rend(); ++it) {
    if (it->first >= from && it->first <= until) history.push_back(it->second);
  }
  return history;
}

// The same for one communicator, up to the disputed operation.
std::vector<uint64_t> history_of(const Claim& claim) {
  std::vector<uint64_t> history;
  for (const RecordedOperation& it : claim.member.now->operations) {
    history.push_back(it.call.digest());
    if (&it == &claim.operation) break;
  }
  std::ranges::reverse(history);
  return history;
}

ptrdiff_t times_called(const Claim& claim) {
  return std::ranges::count(claim.member.now->operations, claim.operation.call,
                            &RecordedOperation::call);
}

bool stands_out(double regularity, double usual) {
  return usual >= 0.5 && regularity < 0.6 * usual;
}

// The longest run of latest launches that also occurs earlier, as a share of the history. This is
// the Z algorithm: `lengths[i]` is how far the history from `i` on agrees with its start.
double regularity(const std::vector<uint64_t>& history) {
  const size_t size = history.size();
  std::vector<size_t> lengths(size);
  size_t longest = 0;
  for (size_t i = 1, left = 0, right = 0; i < size; ++i) {
    size_t length = i < right ? std::min(right - i, lengths[i - left]) : 0;
    while (i + length < size && history[length] == history[i + length]) ++length;
    if (i + length > right) std::tie(left, right) = std::pair(i, i + length);
    longest = std::max(longest, lengths[i] = length);
  }
  return size == 0 ? 0 : static_cast<double>(longest) / size;
}

}  // namespace

const Claim* odd_one_out(const Claim& one, const Claim& other) {
  for (const auto& [suspect, witness] : {std::pair(&one, &other), std::pair(&other, &one)}) {
    if (times_called(*suspect) == 1 && times_called(*witness) >= 3) return suspect;
    if (stands_out(regularity(history_of(*suspect)), regularity(history_of(*witness))))
      return suspect;
  }
  return nullptr;
}

const Worker* odd_one_out(const std::vector<const Worker*>& workers) {
  if (workers.size() < 2) return nullptr;
  std::vector<std::pair<double, const Worker*>> scores;
  scores.reserve(workers.size());
  for (const Worker* worker : workers) scores.emplace_back(regularity(history_of(*worker)), worker);
  std::partial_sort(scores.begin(), scores.begin() + 2, scores.end());
  return stands_out(scores[0].first, scores[1].first) ? scores[0].second : nullptr;
}

}  // namespace weft::diagnosis
