#include "cluster.h"

#include <pwd.h>

#include <algorithm>
#include <map>

#include "base/settings_values.h"
#include "child.h"
#include "config.h"
#include "host/cpus.h"
#include "host/environment.h"
#include "host/files.h"
#include "host/job.h"
#include "nccl_rank.h"
#include "report/identity.h"
#include "tools/installation.h"

namespace weft::bench {
namespace {

// For a process that is busy between two steps: loading a driver, or killing a GPU's processes.
constexpr auto slack = 60s;

std::string own_user() {
  const passwd* user = getpwuid(getuid());
  return user != nullptr ? user->pw_name : std::string(variable("USER"));
}

}  // namespace

std::string weft_command() {
  // The build tree has this program in bench/.
  const std::string beside = own_directory() + "/weft";
  return exists(beside) ? beside : own_directory() + "/../weft";
}

Cluster::Member Cluster::Member::here() {
  return {.present = true,
          .host = own_host_name(),
          .host_id = format("{}", weft::host_id()),
          .user = own_user(),
          .machine = printable(trimmed(read_line("/sys/class/dmi/id/product_name")))};
}

// NCCL comes first, since PyTorch's RCCL brings its own HIP.
void Cluster::Member::find_nccl_and_gpus(const std::string& file) {
  try {
    nccl = file.empty() ? find_nccl() : resolve_path(file);
    nccl_version = Nccl(nccl).version();
    const Gpus found = Gpus::find();
    driver = found.driver.version();
    gpu_name = found.all[0].name;
    for (const Gpu& gpu : found.all) gpus.push_back(gpu.bus_id);
  } catch (const Error& error) {
    problem = error.what();
  }
}

std::string Cluster::Member::text() const {
  std::string frames;
  for (const auto& field :
       {host, host_id, user, nccl, problem, nccl_version, driver, gpu_name, machine}) {
    frames += framed(field);
  }
  for (const std::string& gpu : gpus) frames += framed(gpu);
  return frames;
}

Cluster::Member Cluster::Member::parse(const std::string& text) {
  std::string_view frames = text;
  const auto next = [&] { return take_frame(frames).value_or(""); };
  Member member{true, next(), next(), next(), next(), next(), next(), next(), next(), next()};
  while (auto gpu = take_frame(frames)) member.gpus.push_back(std::move(*gpu));
  return member;
}

Cluster::Cluster()
    : team_(0, 0, std::vector<std::optional<TimedSocket>>(1)), members_{Member::here()} {}

Cluster::Cluster(const Meeting& meeting, const std::string& nccl)
    : team_(meet(meeting)), root_(meeting.root) {
  Member self = Member::here();
  self.find_nccl_and_gpus(nccl);
  for (const std::optional<std::string>& said : team_.exchange(self.text(), slack)) {
    members_.push_back(
        said ? Member::parse(*said)
             : Member{.host = format("process {} of {}", members_.size(), team_.size()),
                      .problem = "never came within " + time_text(meeting.patience)});
  }
  deal_gpus();
}

// A launcher may start a process for each host or for each GPU, and may show each process every GPU
// or only its own. Each GPU gets one rank, and the ranks of a host are neighbours.
void Cluster::deal_gpus() {
  std::map<std::string, std::vector<size_t>> neighbours;
  for (size_t member = 0; member < members_.size(); ++member) {
    if (!members_[member].present) continue;
    std::vector<size_t>& on_host = neighbours[members_[member].host_id];
    if (on_host.empty()) firsts_.push_back(member);
    on_host.push_back(member);
  }
  for (const size_t first : firsts_) {
    std::vector<std::string> taken;
    // In each pass every process takes the first free GPU that it sees.
    for (size_t before = SIZE_MAX; std::exchange(before, taken.size()) != taken.size();) {
      for (const size_t member : neighbours[members_[first].host_id]) {
        const std::vector<std::string>& gpus = members_[member].gpus;
        const auto gpu = std::ranges::find_if(
            gpus, [&](const std::string& id) { return std::ranges::count(taken, id) == 0; });
        if (gpu == gpus.end()) continue;
        if (member == team_.rank())
          seats_.push_back({ranks_, static_cast<size_t>(gpu - gpus.begin())});
        taken.push_back(*gpu);
        ++ranks_;
      }
    }
    if (!taken.empty()) ++hosts_;
  }
}

// A line for each cause.
std::vector<std::string> Cluster::problems() const {
  std::map<std::string, std::vector<std::string>> hosts_with;
  for (const Member& member : members_) {
    if (!member.problem.empty()) hosts_with[member.problem].push_back(member.host);
  }
  std::vector<std::string> lines;
  for (const auto& [problem, hosts] : hosts_with) {
    const size_t others = distinct(hosts).size() - 1;
    lines.push_back(format("{}{}: {}", hosts[0], others > 0 ? format(" and {} more", others) : "",
                           printable(problem)));
  }
  return lines;
}

unsigned Cluster::cpus_of_a_rank() {
  const CpuBudget budget = cpu_budget();
  const std::string host = members_[team_.rank()].host_id + "/";
  const std::string own = format("{}{}", host, budget.mask_id);
  const std::vector<std::string> ranks = share(std::vector(seats_.size(), own));
  const auto on_host = std::ranges::count_if(ranks, [&](auto& it) { return it.starts_with(host); });
  return std::max(budget.share(std::ranges::count(ranks, own), on_host), 1U);
}

void Cluster::require_two_hosts() const {
  if (hosts_ >= 2) return;
  if (!problems().empty()) throw SharedFailure(joined(problems(), "; "));
  throw SharedFailure(
      "all processes are on one host, so nothing would cross the network. Start them on several "
      "hosts, or start one without a launcher to emulate a network");
}

std::vector<std::string> Cluster::all(std::string Member::*field) const {
  std::vector<std::string> values;
  for (const Member& member : members_) {
    if (member.present && !(member.*field).empty()) values.push_back(member.*field);
  }
  return distinct(values);
}

void Cluster::describe(Results& results) const {
  results.platform = {{"Weft", PACKAGE_VERSION},
                      {"NCCL", joined(all(&Member::nccl_version), ", ")},
                      {"GPU driver", joined(all(&Member::driver), ", ")},
                      {"GPU", joined(all(&Member::gpu_name), ", ")},
                      {"Machine", joined(machines(), ", ")}};
  std::erase_if(results.platform, [](const auto& entry) { return entry.second.empty(); });
  results.names = all(&Member::host);
  std::ranges::copy(all(&Member::user), std::back_inserter(results.names));
  if (!on_real_hosts()) return;
  results.names.push_back(parse_host_and_port(root_).value().host);
  results.ranks = ranks_;
  results.hosts = hosts_;
  results.failures = problems();
}

// One process on each host takes part, and meets two peers, so that the time does not grow with the
// cluster.
LinkCheck Cluster::check_links(const std::string& log, double timeout) {
  const size_t place = std::ranges::find(firsts_, team_.rank()) - firsts_.begin();
  std::vector<std::string> said;
  if (place < firsts_.size()) {
    Child check({weft_command(), "check", "--json", "--root", root_, "--ranks",
                 format("{}", firsts_.size()), "--rank", format("{}", place), "--peers", "2",
                 "--time", "100ms"},
                {}, STDOUT_FILENO, log);
    const double deadline = wall_seconds() + timeout;
    std::string output;
    while (const auto line = check.read_line(deadline)) output += *line;
    // Under a launcher only one of them prints.
    if (check.has_ended() && output.ends_with('}')) {
      const LinkCheck found = parse_link_check(output);
      said.push_back(format("{:d}\t{}", found.passed, joined(found.findings, "\t")));
    }
  }
  said = share(said, timeout);
  if (said.empty()) return {{"The check gave no result"}, false};
  return {fields(said[0].substr(1), "\t"), said[0].starts_with('1')};
}

std::vector<std::string> Cluster::share(const std::vector<std::string>& lines, double seconds) {
  const auto patience = slack + std::chrono::seconds(static_cast<long>(seconds));
  const auto said = team_.exchange(joined(lines, "\n"), patience);
  std::vector<std::string> shared;
  for (size_t member = 0; member < said.size(); ++member) {
    if (members_[member].present && !said[member]) {
      throw SharedFailure(members_[member].host + ": it has stopped answering");
    }
    std::ranges::move(fields(said[member].value_or(""), "\n"), std::back_inserter(shared));
  }
  return shared;
}

void Cluster::part() noexcept {
  try {
    team_.exchange(std::string_view(), slack);
  } catch (const std::exception&) {
    // The leader has gone, and that has been said.
  }
}

}  // namespace weft::bench
