// The copies of this program that make one comparison: one alone, or at least one on each host.
// All take the same steps, and decide only by what they have shared.
#pragma once

#include "meter.h"
#include "results.h"
#include "tools/team/meet.h"

namespace weft::bench {

// Every process of the cluster throws the same one, so only one of them need report it.
struct SharedFailure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Cluster {
 public:
  // This process alone.
  Cluster();
  // Waits for the others, and deals out each host's GPUs. Finds NCCL unless `nccl` names it.
  Cluster(const Meeting& meeting, const std::string& nccl);

  bool on_real_hosts() const { return team_.size() > 1; }
  // The one that writes the files.
  bool leads() const { return team_.is_hub(); }
  const std::string& host_name() const { return members_[team_.rank()].host; }
  const std::string& leader_name() const { return members_[team_.hub()].host; }
  const std::string& nccl() const { return members_[team_.rank()].nccl; }
  // The product names of the hosts.
  std::vector<std::string> machines() const { return all(&Member::machine); }
  // The ranks that this process starts.
  const std::vector<Seat>& seats() const { return seats_; }

  // What each of them would have in a job of its own. Every process must call it.
  unsigned cpus_of_a_rank();

  // Throws a SharedFailure unless a comparison across hosts can run.
  void require_two_hosts() const;
  // Fills in the ranks, the hosts, the platform, the names, and who is left out.
  void describe(Results& results) const;
  // Runs `weft check` between the hosts.
  LinkCheck check_links(const std::string& log, double timeout);

  // Gives every process the lines of all. The others may need `seconds` more to get here. Throws
  // if one has gone.
  std::vector<std::string> share(const std::vector<std::string>& lines, double seconds = 0);
  // A launcher ends the job when the first process fails, so none leaves before all have spoken.
  void part() noexcept;

 private:
  struct Member {
    bool present = false;
    std::string host;
    std::string host_id;  // equal where NCCL sees one host
    std::string user;
    std::string nccl;
    std::string problem;  // why it has no ranks
    std::string nccl_version;
    std::string driver;
    std::string gpu_name;
    std::string machine;
    std::vector<std::string> gpus;  // their bus ids

    static Member here();
    void find_nccl_and_gpus(const std::string& file);
    std::string text() const;
    static Member parse(const std::string& text);
  };

  // The values that members have there, each once.
  std::vector<std::string> all(std::string Member::*field) const;
  void deal_gpus();
  std::vector<std::string> problems() const;

  Team team_;
  std::string root_;
  std::vector<Member> members_;
  std::vector<size_t> firsts_;  // the first member on each host
  std::vector<Seat> seats_;
  unsigned ranks_ = 0;
  unsigned hosts_ = 0;  // that have a rank
};

// The `weft` command that came with this program.
std::string weft_command();

}  // namespace weft::bench
