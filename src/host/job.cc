#include "host/job.h"

#include "base/settings_values.h"
#include "host/environment.h"
#include "host/files.h"

namespace weft {

// The innermost launcher comes first. An outer one may have started a single process on each host,
// and tell different hosts different things.
size_t job_size() {
  for (const char* name :
       {"WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const auto size = parse_count(variable(name))) return *size;
  }
  return 1;
}

uint64_t host_id() {
  std::string name(variable("NCCL_HOSTID"));
  if (name.empty()) {
    name = read_line("/proc/sys/kernel/hostname") + read_line("/proc/sys/kernel/random/boot_id");
  }
  return std::hash<std::string>{}(name);
}

}  // namespace weft
