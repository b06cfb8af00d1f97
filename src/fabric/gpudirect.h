// Finds out whether a NIC reaches a GPU's memory, by trying, and names what is missing if not.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/settings.h"
#include "fabric/trial.h"
#include "host/gpu_context.h"

namespace weft {

struct Finding {
  enum class Outcome { passed, failed, not_reached };

  Outcome outcome = Outcome::not_reached;
  std::string detail;
  std::string remedy;  // of a failure
  std::string_view step;

  // A failure in one line.
  std::string text() const;
  bool operator==(const Finding&) const = default;
};

struct GpuDirectReport {
  std::vector<Finding> findings;  // one for each step, in order
  GpuAbilities abilities;

  // Null if every step passed.
  const Finding* failure() const;
};

// Checks any number of NICs against one GPU. From the first NIC that gets that far until it ends,
// it holds a little of the GPU's memory, so it is for start-up alone.
class GpuDirectCheck {
 public:
  // `gpu` is empty on a machine without one.
  GpuDirectCheck(const Settings& settings, std::optional<Gpu> gpu);

  GpuDirectReport run(Trial& trial);

 private:
  class Chain;

  GpuBuffer& buffer();

  const Settings& settings_;
  std::optional<Gpu> gpu_;
  std::optional<GpuContext> context_;
  std::optional<GpuBuffer> buffer_;
};

}  // namespace weft
