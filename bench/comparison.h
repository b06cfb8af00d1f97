// The course of a comparison.
#pragma once

#include <map>

#include "compare.h"
#include "meter_group.h"

namespace weft::bench {

// Returns `wanted` if it is empty and no other process may share it, and else a new directory
// inside it, so that no log is overwritten. Without `wanted`, a new temporary directory.
std::string make_log_directory(const std::string& wanted, bool is_shared);

// Every process of the cluster runs one, and all end with the same results.
class Comparison {
 public:
  // `options` has its defaults filled in. A process that does not speak prints nothing.
  Comparison(const CompareOptions& options, std::vector<Contender> contenders, Cluster& cluster,
             bool speaks);

  Results run();

 private:
  using Samples = std::map<const MeterGroup*, std::vector<Sample>>;

  void claim_files();
  void check_links(const std::string& logs);
  void start_meters(const std::string& logs);
  void measure_all();
  void measure(Point point);
  bool is_out_of_time(double start, size_t groups);
  void record(Point point, size_t index, const Samples& samples);
  void note_paths();
  void conclude();

  // Contenders that have a set-up in common share its meters.
  MeterGroup* group_of(const Setup& setup);
  template <class Step>
  void survive(const MeterGroup& group, std::string_view doing, Step step);
  void fail(const std::string& cause);
  void save() const;
  void say(const std::string& text) const;
  void show_progress(const std::string& step) const;

  const CompareOptions& options_;
  std::vector<Contender> contenders_;  // in the order of results_.contenders
  Cluster& cluster_;
  bool speaks_;
  double start_ = wall_seconds();
  std::list<MeterGroup> groups_;
  Results results_;
};

}  // namespace weft::bench
