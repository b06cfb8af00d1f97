// `weft why`: which rank or rail holds the job up?
#include <algorithm>
#include <memory>
#include <thread>

#include "base/settings_values.h"
#include "base/status.h"
#include "host/files.h"
#include "report/dump_writer.h"
#include "report/text_form.h"
#include "tools/command.h"
#include "tools/launcher.h"
#include "tools/output.h"
#include "tools/stats/jobs.h"
#include "tools/why/report.h"
#include "tools/why/running_job.h"

namespace weft {
namespace {

struct WhyOptions {
  std::vector<std::string> paths;
  std::string job;
  MeetingOptions meeting;
  std::chrono::microseconds interval = 3s;
  std::chrono::microseconds timeout = 15s;
  bool json = false;
};

Answer conclude(Evidence evidence, const WhyOptions& options, const std::vector<size_t>& absent) {
  evidence.keep_one_job(job_named(options.job));
  if (!options.json) evidence.name_left_out();
  return answer_from(evidence, absent, options.json);
}

std::string age_text(Time age) {
  if (age < 2min) return format("{} s", std::max(age, Time{}) / 1s);
  return age < 2h ? format("{} min", age / 1min) : format("{} h", age / 1h);
}

// The dumps of this host's processes, each in a frame.
std::string watch_host(const WhyOptions& options) {
  const Jobs before = ask_jobs();
  if (before.empty()) return "";
  std::this_thread::sleep_for(options.interval);
  std::string frames;
  for (Dump& dump : dumps_of(before, ask_jobs(before))) {
    // They are most of its bulk, and the counters say the same.
    std::erase_if(dump.now.events, [](const auto& event) { return event.kind == EventKind::wait; });
    frames += framed(dump_text(dump));
  }
  return frames;
}

void add_host(Evidence& evidence, std::string_view frames) {
  while (const std::optional<std::string> text = take_frame(frames)) {
    const size_t count = evidence.items.size();
    evidence.add("a process", *text);
    if (evidence.items.size() > count) {
      evidence.items.back().source = evidence.items.back().dump.now.who.text();
    }
  }
}

// The frames of the dumps that this host has left. The hub reads the other hosts' dumps itself
// where they share a directory with it.
std::string frames_left_here() {
  const std::string host = host_in_dump_names(own_host_name());
  std::vector<std::string> files;
  for (const std::string& directory : usual_dump_directories()) {
    for (const std::string& name : list_directory(directory)) {
      if (name.find(host) != name.npos) files.push_back(format("{}/{}", directory, name));
    }
  }
  Evidence evidence;
  evidence.add_files(files);
  std::string frames;
  for (const auto& [source, dump] : evidence.items) frames += framed(dump_text(dump));
  return frames;
}

bool has_wanted_job(const Evidence& evidence, const WhyOptions& options) {
  const std::optional<std::string> wanted = job_named(options.job);
  return std::ranges::any_of(evidence.items, [&](const Evidence::Item& item) {
    return !wanted || !item.dump.answered || item.dump.now.who.job == *wanted;
  });
}

// For a job that is not running. The usual directory holds the dumps of many jobs, so the latest is
// meant whatever its size, and the others are not worth a line each.
Answer conclude_from_past(Evidence evidence, const WhyOptions& options,
                          const std::vector<size_t>& absent) {
  const std::vector<std::string> directories = usual_dump_directories();
  evidence.add_files(directories);
  if (!options.json) evidence.name_left_out();
  evidence.keep_one_job(job_named(options.job).value_or(evidence.latest_job()));
  if (!evidence.items.empty()) {
    Time latest{};
    for (const auto& [source, dump] : evidence.items) latest = std::max(latest, dump.now.taken);
    complain(format("no process of the job is running here, so this is from the dumps of {} ago{}",
                    age_text(wall_time() - latest),
                    directories.empty() ? "" : ", in " + printable(directories.front())));
  }
  return answer_from(evidence, absent, options.json);
}

Answer ask_files(const WhyOptions& options) {
  if (options.meeting.given()) {
    throw Error(Status::invalid_argument, "give either files or --root, --ranks and --rank");
  }
  Evidence evidence;
  evidence.add_files(options.paths);
  return conclude(std::move(evidence), options, {});
}

Answer ask_running_job(const WhyOptions& options) {
  Evidence evidence;
  for (Dump& dump : watch_job(job_named(options.job), options.interval, options.timeout)) {
    evidence.items.push_back({dump.now.who.text(), std::move(dump)});
  }
  if (!has_wanted_job(evidence, options)) return conclude_from_past({}, options, {});
  return conclude(std::move(evidence), options, {});
}

// Every rank gives the hub its running processes. If none is of the job, they give their dumps.
Answer gather_and_conclude(Team& team, const WhyOptions& options, Time patience) {
  std::vector<size_t> absent;
  const auto gather = [&](std::string_view frames) {
    Evidence evidence;
    const auto hosts = team.gather(frames, patience);
    absent.clear();
    for (size_t rank = 0; rank < hosts.size(); ++rank) {
      hosts[rank] ? add_host(evidence, *hosts[rank]) : absent.push_back(rank);
    }
    return evidence;
  };
  Evidence running = gather(watch_host(options));
  const bool has_ended = team.is_hub() && !has_wanted_job(running, options);
  if (team.exchange(has_ended ? "ended" : "", patience).at(team.hub()) == "ended") {
    Evidence past = gather(team.is_hub() ? "" : frames_left_here());
    return team.is_hub() ? conclude_from_past(std::move(past), options, absent) : Answer();
  }
  return team.is_hub() ? conclude(std::move(running), options, absent) : Answer();
}

Answer ask_cluster(const WhyOptions& options, const std::optional<Meeting>& launched) {
  Meeting meeting = options.meeting.applied_to(launched);
  meeting.patience = options.timeout;
  meeting.terms =
      format("why --interval {}{}{}{}", time_text(options.interval), options.json ? " --json" : "",
             options.job.empty() ? "" : " --job ", printable(options.job));
  Team team = meet(meeting);
  const auto patience = options.timeout + options.interval + 5s;
  const Answer answer = gather_and_conclude(team, options, patience);
  // The exit status as one digit, and then the text.
  const std::string mine = team.is_hub() ? format("{}{}", answer.status, answer.text) : "";
  const std::string said = team.exchange(mine, patience).at(team.hub()).value_or("");
  if (said.empty()) throw Error(Status::remote_error, "the root gave no answer");
  // A launcher merges everyone's output, and ends the job when the first rank fails.
  if (team.is_hub() || !launched) print_text(said.substr(1));
  team.exchange(std::string_view(), patience);
  return {said[0] - '0'};
}

int why(const WhyOptions& options) {
  try {
    const std::optional<Meeting> launched = launcher_meeting();
    const Answer answer = !options.paths.empty()                ? ask_files(options)
                          : launched || options.meeting.given() ? ask_cluster(options, launched)
                                                                : ask_running_job(options);
    print_text(answer.text);
    return answer.status;
  } catch (const Error& error) {
    if (error.status() == Status::invalid_argument) throw;
    complain(error.what());
    return exit_cannot_tell;  // to a script, 1 means that something is to blame
  }
}

}  // namespace

Command why_command() {
  const auto options = std::make_shared<WhyOptions>();
  std::vector<Option> all = {
      list_option("dumps", "PATH", "Read these files or directories, rather than a running job",
                  options->paths),
      text_option("--job", "ID", "The job to look at, where there are several", options->job),
      time_option("--interval", "How long to watch a running job", options->interval),
      time_option("--timeout", "How long to wait for a missing host", options->timeout),
      flag("--json", "Print JSON", options->json)};
  options->meeting.add_to(all);
  return {.name = "why",
          .summary = "Say which rank, GPU or rail holds a job up, and exit 1 if one does",
          .examples =
              "weft why                         # the running job, or the last that failed\n"
              "srun --overlap --jobid 8812 --ntasks-per-node 1 weft why  # on another network\n"
              "weft why --root node1 --ranks 4  # type it on each of the job's 4 hosts\n"
              "weft why /scratch/dumps          # after the job, from WEFT_DUMP_DIR",
          .options = all,
          .run = [options] { return why(*options); }};
}

}  // namespace weft
