// `weft why`: which rank or rail holds the job up?
#include <memory>
#include <thread>

#include "base/settings_values.h"
#include "base/status.h"
#include "report/text_form.h"
#include "tools/command.h"
#include "tools/launcher.h"
#include "tools/output.h"
#include "tools/stats/jobs.h"
#include "tools/why/report.h"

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
  evidence.keep_one_job(options.job);
  if (!options.json) evidence.name_left_out();
  return answer_from(evidence, absent, options.json);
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
    evidence.add("a running process", *text);
    if (evidence.items.size() > count) {
      evidence.items.back().source = evidence.items.back().dump.now.who.text();
    }
  }
}

Answer ask_files(const WhyOptions& options) {
  if (options.meeting.given()) {
    throw Error(Status::invalid_argument, "give either files or --root, --ranks and --rank");
  }
  Evidence evidence;
  evidence.add_files(options.paths);
  return conclude(std::move(evidence), options, {});
}

Answer ask_host(const WhyOptions& options) {
  Evidence evidence;
  add_host(evidence, watch_host(options));
  return conclude(std::move(evidence), options, {});
}

Answer ask_cluster(const WhyOptions& options, const std::optional<Meeting>& launched) {
  Meeting meeting = options.meeting.applied_to(launched);
  meeting.patience = options.timeout;
  meeting.terms =
      format("why --interval {}{}{}{}", time_text(options.interval), options.json ? " --json" : "",
             options.job.empty() ? "" : " --job ", printable(options.job));
  Team team = meet(meeting);
  const auto patience = options.timeout + options.interval + 5s;
  const auto hosts = team.gather(watch_host(options), patience);
  std::string said;  // the exit status as one digit, and then the text
  if (team.is_hub()) {
    Evidence evidence;
    std::vector<size_t> absent;
    for (size_t rank = 0; rank < hosts.size(); ++rank) {
      hosts[rank] ? add_host(evidence, *hosts[rank]) : absent.push_back(rank);
    }
    const Answer answer = conclude(std::move(evidence), options, absent);
    said = format("{}{}", answer.status, answer.text);
  }
  said = team.exchange(said, patience).at(team.hub()).value_or("");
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
                                                                : ask_host(options);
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
          .summary = "Say which rank or rail holds a job up, and exit 1 if one does",
          .examples =
              "srun --overlap --jobid 8812 --ntasks-per-node 1 weft why\n"
              "weft why --root node1 --ranks 4  # type it on each of the job's 4 hosts\n"
              "weft why /scratch/dumps          # after the job, from WEFT_DUMP_DIR",
          .options = all,
          .run = [options] { return why(*options); }};
}

}  // namespace weft
