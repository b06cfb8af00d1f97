#include "tools/dump_files.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "base/settings_table.h"
#include "base/settings_values.h"
#include "base/status.h"
#include "host/files.h"
#include "report/dump_store.h"
#include "report/text_form.h"
#include "tools/output.h"
#include "tools/why/twins.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

// A job of 16,384 ranks leaves about 320 MiB, with one dump from each.
constexpr size_t most_files = 250'000;
constexpr size_t most_bytes = size_t{4} << 30;
constexpr size_t most_named_files = 100;

std::vector<std::string> files_at(const std::string& path) {
  std::vector<std::string> files;
  try {
    if (fs::status(path).type() == fs::file_type::not_found) {
      throw Error(Status::invalid_argument, "{} does not exist", printable(path));
    }
    if (!fs::is_directory(path)) return {path};
    // Below the default directory lie the classes of paths, which are no dumps.
    const bool only_top = is_dump_store(path);
    size_t entries = 0;
    for (const fs::directory_entry& entry :
         fs::recursive_directory_iterator(path, fs::directory_options::skip_permission_denied)) {
      if (++entries > most_files) {
        throw Error(Status::system_error,
                    "{} holds more than the limit of {} files; name the directory of one job",
                    printable(path), most_files);
      }
      if (only_top && entry.path().parent_path() != path) continue;
      if (std::error_code unread; !entry.is_directory(unread)) files.push_back(entry.path());
    }
  } catch (const fs::filesystem_error& error) {
    throw Error(Status::system_error, "cannot read {}: {}", printable(path),
                error.code().message());
  }
  std::ranges::sort(files);
  return files;
}

// A job's directory may hold checkpoints too, so a file counts only if it begins like a dump.
// Throws an Error that says why it does not.
size_t bytes_to_read(const std::string& file) {
  std::error_code not_plain;
  const size_t size = fs::file_size(file, not_plain);
  if (not_plain) throw Error(Status::system_error, "it is not a plain file");
  const std::string start = read_input_start(file, dump_magic.size());
  if (start != dump_magic) parse_dump(start);  // for its words
  return size <= largest_dump ? size : 0;
}

// The latest, since a directory is often used again; but a stray file must not hide a whole job.
std::string likeliest_job(const std::vector<Evidence::Item>& items) {
  struct Tally {
    std::set<std::pair<Identity::Key, Report::Run>> processes;  // twins differ in their runs
    Time latest{};
  };
  std::map<std::string, Tally> jobs;
  size_t largest = 0;
  for (const auto& [source, dump] : items) {
    if (!dump.answered) continue;
    Tally& tally = jobs[dump.now.who.job];
    tally.processes.emplace(dump.now.who.key(), dump.now.run());
    tally.latest = std::max(tally.latest, dump.now.taken);
    largest = std::max(largest, tally.processes.size());
  }
  std::erase_if(jobs, [&](const auto& job) { return 4 * job.second.processes.size() <= largest; });
  const auto latest =
      std::ranges::max_element(jobs, {}, [](const auto& job) { return job.second.latest; });
  return latest == jobs.end() ? "" : latest->first;
}

}  // namespace

void Evidence::add(std::string source, std::string_view text) {
  try {
    Dump dump = parse_dump(text);
    items.push_back({std::move(source), std::move(dump)});
  } catch (const Error& error) {
    left_out.push_back({std::move(source), error.what()});
  }
}

void Evidence::add_files(const std::vector<std::string>& paths) {
  const auto try_to = [&](const std::string& file, const auto& step) {
    try {
      step();
    } catch (const Error& error) {
      left_out.push_back({printable(file), error.what()});
    }
  };
  std::vector<std::string> dumps;
  size_t bytes = 0;
  for (const std::string& path : paths) {
    for (const std::string& file : files_at(path)) {
      try_to(file, [&] {
        bytes += bytes_to_read(file);
        dumps.push_back(file);
      });
      if (bytes > most_bytes) {
        throw Error(Status::system_error,
                    "the dumps come to more than the limit of {}; name the directory of one job",
                    size_text(most_bytes));
      }
    }
  }
  for (const std::string& file : dumps) {
    try_to(file, [&] { add(printable(file), read_input(file, largest_dump)); });
  }
}

std::string Evidence::latest_job() const {
  const auto latest = std::ranges::max_element(items, {}, [](const Item& item) {
    return std::pair(item.dump.answered, item.dump.now.taken);
  });
  return latest == items.end() ? "" : latest->dump.now.who.job;
}

// A process that did not answer has not said its job either. It stays, in case a peer names it.
void Evidence::keep_one_job(const std::optional<std::string>& wanted) {
  job = wanted ? *wanted : likeliest_job(items);
  Time latest{};
  Time run_started{};
  for (const auto& [source, dump] : items) {
    if (!dump.answered || dump.now.who.job != job || dump.now.taken < latest) continue;
    latest = dump.now.taken;
    run_started = dump.now.started;
  }
  constexpr Time clock_skew = 1s;
  std::erase_if(items, [&](const Item& item) {
    const Report& report = item.dump.now;
    if (item.dump.answered && report.who.job != job) {
      left_out.push_back({item.source, report.who.job.empty()
                                           ? "it is from another job, which has no id"
                                           : "it is from another job, " + report.who.job});
    } else if (report.taken + clock_skew < run_started) {
      left_out.push_back({item.source, "it is from an earlier run"});
    } else {
      return false;
    }
    return true;
  });
  std::vector<Dump*> dumps;
  dumps.reserve(items.size());
  for (Item& item : items) dumps.push_back(&item.dump);
  tell_twins_apart(dumps);
}

void Evidence::name_left_out() const {
  for (size_t i = 0; i < std::min(left_out.size(), most_named_files); ++i) {
    complain(format("{} is left out: {}", left_out[i].source, left_out[i].why));
  }
  if (left_out.size() > most_named_files) {
    complain(format("{} more are left out", left_out.size() - most_named_files));
  }
}

std::optional<std::string> job_named(const std::string& id) {
  if (id.empty()) return std::nullopt;
  return printable(id.substr(0, longest_name));
}

std::vector<std::string> usual_dump_directories() {
  const std::string named = survey_settings().settings.dump_dir;
  if (!named.empty() && !is_dump_store(named)) {
    return resolve_path(named).empty() ? std::vector<std::string>() : std::vector{named};
  }
  std::vector<std::string> stores = dump_stores();
  std::erase_if(stores, std::not_fn(is_own_directory));
  return stores;
}

}  // namespace weft
