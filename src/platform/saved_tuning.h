// The algorithms and protocols that a profile has found fastest for one shape of communicator.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "platform/all_reduce_model.h"

namespace weft {

struct TunableCollective {
  abi::Collective collective;
  std::string_view name;  // such as all-reduce
  std::vector<Method> methods;
};

const std::vector<TunableCollective>& tunable_collectives();
// In NCCL's words, such as Tree/LL.
std::string method_text(Method method);

struct TuningRule {
  const TunableCollective* of;
  Method method;
  size_t least_bytes;
  size_t most_bytes;

  // From "all-reduce Tree/LL 64 KiB to 1 MiB". Throws an Error that says what is wrong.
  static TuningRule parse(std::string_view text);
  std::string text() const;
};

struct CommShape {
  size_t ranks = 0;
  size_t hosts = 0;

  // From "16 ranks on 2 hosts". Throws likewise.
  static CommShape parse(std::string_view text);
  std::string text() const;
  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the generated code
  auto operator<=>(const CommShape&) const = default;
};

struct CollectiveTuning {
  std::string file;
  std::vector<TuningRule> rules;

  // By the first rule that fits.
  std::optional<Method> method_for(abi::Collective collective, size_t bytes) const;
};

using Tunings = std::map<CommShape, CollectiveTuning>;

// The `shape` and `tune` lines of a profile.
std::string tuning_lines(CommShape shape, const CollectiveTuning& tuning);
// A short word that is equal where the rules are, whatever their files are called.
std::string tunings_digest(const Tunings& tunings);

}  // namespace weft
