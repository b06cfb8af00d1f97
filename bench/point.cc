#include "point.h"

#include <algorithm>
#include <cstdint>

#include "base/status.h"

namespace weft::bench {
namespace {

size_t parts_of(Op op, unsigned ranks) {
  return op == Op::all_reduce || op == Op::send_receive ? 1 : ranks;
}

}  // namespace

std::string_view op_name(Op op) { return op_names.at(static_cast<size_t>(op)); }

Op parse_op(std::string_view name) {
  const auto* found = std::find(op_names.begin(), op_names.end(), name);
  if (found == op_names.end()) throw Error(Status::invalid_argument, "no operation '{}'", name);
  return static_cast<Op>(found - op_names.begin());
}

size_t Point::count(unsigned ranks) const {
  return std::max<size_t>(1, bytes / sizeof(uint32_t) / parts_of(op, ranks));
}

size_t Point::whole_bytes(unsigned ranks) const {
  return count(ranks) * sizeof(uint32_t) * parts_of(op, ranks);
}

double Point::bus_bytes(unsigned ranks) const {
  const auto named = static_cast<double>(count(ranks) * sizeof(uint32_t));
  if (op == Op::send_receive) return named;
  if (op == Op::all_reduce) return named * 2 * (ranks - 1) / ranks;
  return named * (ranks - 1);
}

}  // namespace weft::bench
