// Reads dumps, and picks those of one job.
#pragma once

#include "report/report.h"

namespace weft {

struct LeftOut {
  std::string source;
  std::string why;
};

struct Evidence {
  struct Item {
    std::string source;  // a file, or a running process
    Dump dump;
  };

  std::vector<Item> items;
  std::vector<LeftOut> left_out;
  std::string job;

  // A text that is not a whole dump is left out.
  void add(std::string source, std::string_view text);
  // Each path is a dump, or a directory that has dumps in it or below it.
  void add_files(const std::vector<std::string>& paths);
  // The job of the latest dump.
  std::string latest_job() const;
  // Leaves out all but the last run of one job: `wanted`, or else the latest of the larger ones.
  // An empty id stands for the jobs that have none.
  void keep_one_job(const std::optional<std::string>& wanted);
  // On standard error.
  void name_left_out() const;
};

// The value of --job, for `keep_one_job`.
std::optional<std::string> job_named(const std::string& id);

// Where a job that ran with this environment has left its dumps: WEFT_DUMP_DIR, or else those of
// the default directories that exist.
std::vector<std::string> usual_dump_directories();

}  // namespace weft
