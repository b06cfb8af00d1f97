#include "report/identity.h"

#include <unistd.h>

#include <array>

#include "base/settings_values.h"
#include "base/text.h"
#include "host/environment.h"

namespace weft {
namespace {

// The innermost launcher comes first: torchrun may run under mpirun, and either under srun.
int32_t own_rank() {
  for (const char* name :
       {"RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "PALS_RANKID", "SLURM_PROCID"}) {
    const auto rank = parse_count(variable(name));
    if (rank && *rank <= INT32_MAX) return static_cast<int32_t>(*rank);
  }
  return -1;
}

// The scheduler comes first, because its number is the one that people know the job by.
std::string own_job() {
  for (const char* name : {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "TORCHELASTIC_RUN_ID",
                           "PMIX_NAMESPACE", "PMI_JOBID"}) {
    const std::string_view job = variable(name);
    if (!job.empty() && job != "none") return printable(job.substr(0, longest_name));  // torchrun's
  }
  return "";
}

}  // namespace

std::string Identity::text() const {
  std::string text = format("{} (pid {})", host, pid);
  if (rank >= 0) text += format(", rank {}", rank);
  if (!job.empty()) text += format("{} job {}", rank >= 0 ? " of" : ",", job);
  return text;
}

std::string Identity::name() const {
  return rank >= 0 ? format("rank {} on {}", rank, host) : format("pid {} on {}", pid, host);
}

std::string own_host_name() {
  std::array<char, longest_name + 1> host{};
  gethostname(host.data(), host.size());
  return printable({host.data(), longest_name});
}

Identity own_identity() {
  return {own_host_name(), static_cast<uint32_t>(getpid()), own_rank(), own_job()};
}

}  // namespace weft
