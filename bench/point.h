// What is measured: one operation at one size.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace weft::bench {

enum class Op { all_reduce, all_gather, reduce_scatter, all_to_all, send_receive, dispatch };

inline constexpr std::array<std::string_view, 6> op_names = {
    "all-reduce", "all-gather", "reduce-scatter", "all-to-all", "send-receive", "dispatch"};

std::string_view op_name(Op op);
Op parse_op(std::string_view name);

inline constexpr size_t largest_size = size_t{16} << 30;

struct Point {
  Op op = Op::all_reduce;
  size_t bytes = 0;  // of a rank's larger buffer, as nccl-tests counts

  // The 32-bit elements that the call names: all of them, or one rank's part. Never none.
  size_t count(unsigned ranks) const;
  // `bytes`, as the rounding to those elements leaves it.
  size_t whole_bytes(unsigned ranks) const;
  // What each rank must send at the least. Divided by the time, this is the bus bandwidth.
  double bus_bytes(unsigned ranks) const;

  bool operator==(const Point&) const = default;
};

}  // namespace weft::bench
