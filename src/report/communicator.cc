#include "report/communicator.h"

#include <algorithm>
#include <cctype>
#include <span>

#include "base/text.h"

namespace weft {
namespace {

constexpr uint64_t odd_factor = 0x9e3779b97f4a7c15;

// The last name stands for all that are not listed.
template <class Enum>
Enum value_named(std::span<const std::string_view> names, const char* name) {
  const std::string_view wanted = name != nullptr ? name : "";
  return static_cast<Enum>(std::find(names.begin(), names.end() - 1, wanted) - names.begin());
}

}  // namespace

Call Call::named(const char* function, const char* type, int32_t root, uint64_t count) {
  Call call{value_named<Function>(function_names, function),
            value_named<DataType>(type_names, type), root, count};
  if (call.is_barrier()) call.root = 0;
  return call;
}

uint64_t Call::bytes() const {
  static constexpr uint8_t sizes[] = {4, 2, 2, 1, 4, 8, 8, 4, 8, 1, 1, 1};
  static_assert(std::size(sizes) == std::size(type_names));
  return count * sizes[static_cast<size_t>(type)];
}

uint32_t Call::digest(uint32_t before) const {
  const uint64_t kind = uint64_t{static_cast<uint32_t>(root)} << 16 |
                        static_cast<uint64_t>(function) << 8 | static_cast<uint64_t>(type);
  const uint64_t mixed = ((count * odd_factor) ^ kind) * odd_factor;
  // An odd factor loses nothing of `before`, so two digests that have parted stay apart.
  return before * static_cast<uint32_t>(odd_factor) + static_cast<uint32_t>(mixed >> 32) + 1;
}

uint32_t Call::carry(uint32_t difference, uint64_t calls) {
  for (auto power = static_cast<uint32_t>(odd_factor); calls > 0; calls /= 2, power *= power) {
    if (calls % 2 == 1) difference *= power;
  }
  return difference;
}

std::string Call::text() const {
  std::string unit = "bytes";
  if (type != DataType::unknown && type != DataType::int8) {
    unit = type_names[static_cast<size_t>(type)].substr(std::string_view("nccl").size());
    unit.front() = static_cast<char>(std::tolower(unit.front()));
  }
  std::string text =
      format("{} of {} {}", function_names[static_cast<size_t>(function)], count, unit);
  if (is_barrier() || function == Function::unknown) return text;
  const bool outward = function == Function::send || function == Function::reduce;
  return format("{} {} rank {}", text, outward ? "to" : "from", root);
}

void CommunicatorReport::keep_operations(size_t most) {
  if (operations.size() <= most) return;
  const size_t pending =
      std::ranges::find_if(operations, &RecordedOperation::is_pending) - operations.begin();
  const size_t first =
      std::min(pending - std::min(pending, most * 3 / 4), operations.size() - most);
  const std::span kept = std::span(operations).subspan(first, most);
  operations = std::vector(kept.begin(), kept.end());
  omitted += first;
}

std::string CommunicatorReport::id_text() const { return format("{:016x}", id); }

std::string CommunicatorReport::text() const {
  return format("communicator {}{}", id_text(), name.empty() ? "" : format(" \"{}\"", name));
}

}  // namespace weft
