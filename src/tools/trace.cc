// `weft trace`: a job's dumps as one timeline, in the Trace Event format that Perfetto opens.
#include <algorithm>
#include <map>
#include <set>

#include "base/status.h"
#include "report/text_form.h"
#include "tools/command.h"
#include "tools/dump_files.h"
#include "tools/json.h"
#include "tools/output.h"

namespace weft {
namespace {

struct TraceOptions {
  std::vector<std::string> paths;
  std::string job;
};

using Name = std::tuple<int32_t, std::string, uint32_t>;  // rank, host and pid, so ranks sort first

Name name_for(const Identity& who) { return {who.rank, who.host, who.pid}; }

std::string text_of(const Name& name) {
  const auto& [rank, host, pid] = name;
  return format("{}{} (pid {})", rank >= 0 ? format("rank {} on ", rank) : "", host, pid);
}

// A process's dumps overlap, so each thing is kept once.
struct Timeline {
  struct Wait {
    Time end;
    std::string awaited;
  };

  struct Launch {
    RecordedOperation operation;
    Time seen{};  // when the report was taken
  };

  std::map<std::string, std::map<uint64_t, Launch>> launches;  // by track, and in their order
  std::map<Name, std::map<Time, Wait>> waits;                  // by peer and start
  std::set<std::tuple<Time, std::string, std::string, std::string>> marks;  // name, peer, detail

  void add_wait(const Identity& peer, Time end, Time duration, const std::string& awaited) {
    Wait& wait = waits[name_for(peer)][end - duration];
    if (end >= wait.end) wait = {end, awaited};
  }

  void add(const Dump& dump) {
    marks.emplace(dump.now.taken,
                  dump.answered ? format("dump: {}", name_of(dump.reason)) : "no answer", "", "");
    for (const RecordedEvent& event : dump.now.events) {
      if (event.kind == EventKind::wait) {
        add_wait(event.peer, event.at, event.duration, event.detail);
      } else {
        marks.emplace(event.at, name_of(event.kind),
                      event.peer.host.empty() ? "" : text_of(name_for(event.peer)), event.detail);
      }
    }
    for (const CommunicatorReport& it : dump.now.communicators) {
      uint64_t place = it.omitted;
      for (const RecordedOperation& operation : it.operations) {
        Launch& launch =
            launches[format("{}, rank {} of {}", it.text(), it.rank, it.ranks)][place++];
        if (dump.now.taken >= launch.seen) launch = {operation, dump.now.taken};
      }
    }
    for (const DeviceReport& device : dump.now.devices) {
      for (const PeerReport& peer : device.peers) {
        if (peer.waits.unmoved == Time{}) continue;
        add_wait(peer.who, dump.now.taken, peer.waits.unmoved, peer.waits.now.text());
      }
    }
  }
};

// Times are microseconds since 1970, so that they can be laid beside the job's other logs.
class TraceWriter {
 public:
  void write(const Name& process, const Timeline& timeline) {
    ++process_;
    size_t track = 0;
    describe("process_name", track, "name", text_of(process));
    describe("process_sort_index", track, "sort_index", process_);
    for (const auto& [communicator, launches] : timeline.launches) {
      describe("thread_name", ++track, "name", communicator);
      write_launches(track, launches);
    }
    describe("thread_name", ++track, "name", "events");
    for (const auto& [at, name, peer, detail] : timeline.marks) {
      Json event = event_of("i", name, track);
      event.set("ts", at / 1us);
      event.set("args", Json::object({{"peer", peer}, {"detail", detail}}));
      put(event);
    }
    for (const auto& [peer, waits] : timeline.waits) {
      describe("thread_name", ++track, "name", "waits for " + text_of(peer));
      write_waits(track, waits);
    }
    print_text(std::exchange(text_, ""));
  }

  void finish() { print_text("\n]}\n"); }

 private:
  // A kernel is a slice, and any other launch a mark. The sends and receives of a group run at
  // once, but a track's slices may not cross, so each slice begins where the last has ended, if it
  // is longer.
  void write_launches(size_t track, const std::map<uint64_t, Timeline::Launch>& launches) {
    using State = RecordedOperation::State;
    Time free_from{};
    for (const auto& [place, launch] : launches) {
      const auto& [operation, seen] = launch;
      const bool finished = operation.state == State::finished;
      const Time duration = finished ? operation.duration : seen - operation.started();
      const Time start = std::max(operation.started(), free_from);
      const Time end = operation.started() + duration;
      const bool slice = (finished || operation.state == State::running) && end >= start;
      Json event = event_of(slice ? "X" : "i", operation.call.text(), track);
      event.set("ts", (slice ? start : operation.started()) / 1us);
      if (slice) event.set("dur", (end - start) / 1us);
      event.set("args", Json::object({{"number", operation.number},
                                      {"state", name_of(operation.state)},
                                      {"launched", operation.launched / 1us}}));
      put(event);
      if (slice) free_from = end;
    }
  }

  // One wait may be seen under way and again when it has ended, and a track's slices may not cross.
  void write_waits(size_t track, const std::map<Time, Timeline::Wait>& waits) {
    for (auto next = waits.begin(); next != waits.end();) {
      const auto& [start, first] = *next;
      Time end = first.end;
      for (++next; next != waits.end() && next->first < end; ++next) {
        end = std::max(end, next->second.end);
      }
      Json event = event_of("X", first.awaited, track);
      event.set("ts", start / 1us);
      event.set("dur", (end - start) / 1us);
      put(event);
    }
  }

  Json event_of(const char* phase, const std::string& name, size_t track) const {
    return Json::object({{"ph", phase}, {"name", name}, {"pid", process_}, {"tid", track}});
  }

  void describe(const char* what, size_t track, const char* key, const Json& value) {
    Json event = event_of("M", what, track);
    event.set("args", Json::object({{key, value}}));
    put(event);
  }

  void put(const Json& event) {
    text_ += std::exchange(separator_, ",\n");
    text_ += event.text(true);
  }

  size_t process_ = 0;
  const char* separator_ = "{\"traceEvents\":[\n";
  std::string text_;
};

int trace(const TraceOptions& options) {
  if (options.paths.empty()) throw Error(Status::invalid_argument, "name a directory of dumps");
  Evidence evidence;
  evidence.add_files(options.paths);
  evidence.keep_one_job(job_named(options.job));
  evidence.name_left_out();
  if (evidence.items.empty()) throw Error(Status::system_error, "there is no dump to show");
  std::map<Name, Timeline> timelines;
  for (const auto& [source, dump] : evidence.items) timelines[name_for(dump.now.who)].add(dump);
  TraceWriter writer;
  for (const auto& [process, timeline] : timelines) writer.write(process, timeline);
  writer.finish();
  return 0;
}

}  // namespace

Command trace_command() {
  const auto options = std::make_shared<TraceOptions>();
  return {.name = "trace",
          .summary = "Merge a job's dumps into one timeline for Perfetto",
          .examples = "weft trace /scratch/dumps > trace.json",
          .options = {list_option("dumps", "PATH", "Files or directories", options->paths),
                      text_option("--job", "ID", "The job to show, where there are several",
                                  options->job)},
          .run = [options] { return trace(*options); }};
}

}  // namespace weft
