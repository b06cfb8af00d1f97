// The arithmetic of an all-reduce, in vector instructions. The same inputs in the same order give
// the same bits on every CPU, whatever floating-point modes the calling thread has.
#pragma once

#include <span>
#include <string>

#include "weft/abi/collnet.h"

namespace weft::collective {

struct Reduction {
  abi::DataType type;
  abi::Operator op;

  bool supported() const;
  // Like "sum of float32". It takes any values.
  std::string text() const;
  bool operator==(const Reduction&) const = default;
};

// A partial result holds the two small floats as float32, so that they are rounded only once. For
// the other types the two forms are the same.
enum class Form { element, partial };

// The type must be supported.
size_t size_of(abi::DataType type, Form form = Form::element);

struct Operands {
  std::span<const std::byte* const> inputs;  // one or more, in the order of their combining
  Form input_form;
  std::byte* output;
  Form output_form;  // only one of the two forms may be partial
  size_t count;
};

// The widths of vector that this CPU can compute in, in bytes, the widest last.
std::span<const size_t> vector_widths();

// As on NCCL's ring, integers wrap, a sum or product with a NaN is NaN, and a minimum or maximum is
// NaN only if all inputs are. No buffer need be aligned.
void reduce(Reduction reduction, const Operands& operands, size_t width = vector_widths().back());

}  // namespace weft::collective
