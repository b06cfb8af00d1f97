#include "tools/launcher.h"

#include "base/settings_values.h"
#include "base/status.h"
#include "host/environment.h"

namespace weft {
namespace {

// The variables that a launcher sets.
struct Launcher {
  const char* rank;
  const char* size;
  const char* local_size;
  const char* job;
  const char* root = "";
  const char* mark = nullptr;  // where other programs set the rank and the size too
};

// The innermost comes first: torchrun may run under mpirun, and either inside a step of Slurm's.
constexpr Launcher launchers[] = {
    {"RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "MASTER_PORT", "MASTER_ADDR", "TORCHELASTIC_RUN_ID"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE",
     "PMIX_NAMESPACE"},
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS", "SLURM_JOB_ID"},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "", "SLURM_JOB_ID"},
};

// "nid[007-010,12]-ib,login" begins with nid007-ib.
std::string first_slurm_host(std::string_view list) {
  std::string host;
  bool in_range = false;
  bool skipping = false;
  for (const char c : list) {
    if (c == '[' || c == ']') {
      in_range = c == '[';
      skipping = false;
    } else if (in_range && (c == '-' || c == ',')) {
      skipping = true;
    } else if (c == ',') {
      break;
    } else if (!skipping) {
      host += c;
    }
  }
  return host;
}

// Open MPI 4 gives mpirun's own addresses as "123.0;tcp://10.0.0.1,10.1.0.1:4567".
std::string first_mpirun_address(std::string_view uri) {
  constexpr std::string_view scheme = "tcp://";
  const size_t start = uri.find(scheme);
  if (start == std::string::npos) return "";
  const std::string rest(uri.substr(start + scheme.size()));
  return rest.substr(0, rest.find_first_of(",:"));
}

std::string root_host(const Launcher& launcher) {
  if (variable(launcher.local_size) == variable(launcher.size)) return "127.0.0.1";
  if (!variable(launcher.root).empty()) return std::string(variable(launcher.root));
  const bool by_srun = variable("SLURM_STEP_NUM_TASKS") == variable(launcher.size) &&
                       variable("OMPI_COMM_WORLD_SIZE").empty();
  const std::string host =
      first_slurm_host(variable(by_srun ? "SLURM_STEP_NODELIST" : "SLURM_JOB_NODELIST"));
  return host.empty() ? first_mpirun_address(variable("OMPI_MCA_orte_hnp_uri")) : host;
}

}  // namespace

std::optional<Meeting> launcher_meeting() {
  for (const Launcher& launcher : launchers) {
    const auto rank = parse_count(variable(launcher.rank));
    const auto size = parse_count(variable(launcher.size));
    if (!rank || !size || (launcher.mark != nullptr && variable(launcher.mark).empty())) continue;
    if (*size < 2 || *rank >= *size) break;
    return Meeting{root_host(launcher), *size, rank, std::string(variable(launcher.job))};
  }
  return std::nullopt;
}

void MeetingOptions::add_to(std::vector<Option>& options) {
  options.insert(
      options.begin(),
      {text_option("--root", "HOST[:PORT]", "Meet the other ranks at this host", root_),
       count_option("--ranks", "How many take part, without a launcher [2]", 2, most_ranks, ranks_),
       count_option("--rank", "This one's number [in order of arrival]", 0, most_ranks - 1,
                    rank_)});
}

Meeting MeetingOptions::applied_to(const std::optional<Meeting>& launched) const {
  Meeting meeting = launched.value_or(Meeting());
  if (!root_.empty()) meeting.root = root_;
  if (ranks_ != 0) meeting.size = ranks_;
  if (rank_ != most_ranks) meeting.rank = rank_;
  if (meeting.root.empty()) {
    throw Error(Status::invalid_argument, "give --root with the name of one of the job's hosts");
  }
  if (meeting.rank >= meeting.size) {
    throw Error(Status::invalid_argument, "there is no rank {} among {}", *meeting.rank,
                meeting.size);
  }
  return meeting;
}

}  // namespace weft
