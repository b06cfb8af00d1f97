#include "tools/dump_files.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>

#include "base/status.h"
#include "host/files.h"
#include "report/text_form.h"
#include "tools/output.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

// A job's directory may hold checkpoints too, so a file is read on only if it begins like a dump.
std::optional<std::string> read_dump(const std::string& path) {
  std::string start(dump_magic.size(), '\0');
  std::ifstream file(path);
  if (!file) return std::nullopt;
  start.resize(file.read(start.data(), std::ssize(start)).gcount());
  return start == dump_magic ? read_file(path) : start;
}

std::vector<std::string> files_at(const std::string& path) {
  std::vector<std::string> files;
  try {
    if (fs::status(path).type() == fs::file_type::not_found) {
      throw Error(Status::invalid_argument, "{} does not exist", printable(path));
    }
    if (!fs::is_directory(path)) return {path};
    for (const fs::directory_entry& entry :
         fs::recursive_directory_iterator(path, fs::directory_options::skip_permission_denied)) {
      if (std::error_code unread; !entry.is_directory(unread)) files.push_back(entry.path());
    }
  } catch (const fs::filesystem_error& error) {
    throw Error(Status::system_error, "cannot read {}: {}", printable(path),
                error.code().message());
  }
  std::ranges::sort(files);
  return files;
}

// The latest, since a directory is often used again; but a stray file must not hide a whole job.
std::string likeliest_job(const std::vector<Evidence::Item>& items) {
  struct Tally {
    std::set<std::pair<std::string, uint32_t>> processes;
    Time latest{};
  };
  std::map<std::string, Tally> jobs;
  size_t largest = 0;
  for (const auto& [source, dump] : items) {
    if (!dump.answered) continue;
    Tally& tally = jobs[dump.now.who.job];
    tally.processes.emplace(dump.now.who.host, dump.now.who.pid);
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
  for (const std::string& path : paths) {
    for (const std::string& file : files_at(path)) {
      if (std::error_code unread; !fs::is_regular_file(file, unread)) {
        left_out.push_back({printable(file), "it is not a plain file"});
      } else if (const std::optional<std::string> text = read_dump(file)) {
        add(printable(file), *text);
      } else {
        left_out.push_back({printable(file), errno_text(errno)});
      }
    }
  }
}

// A process that did not answer has not said its job either. It stays, in case a peer names it.
void Evidence::keep_one_job(const std::string& wanted) {
  job = wanted.empty() ? likeliest_job(items) : printable(wanted.substr(0, longest_name));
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
}

void Evidence::name_left_out() const {
  for (const auto& [source, why] : left_out) complain(format("{} is left out: {}", source, why));
}

}  // namespace weft
