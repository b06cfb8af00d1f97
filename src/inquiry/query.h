// Gathers a job's reports from its other hosts, by following its connections from host to host.
#pragma once

#include <list>
#include <map>
#include <set>

#include "inquiry/neighbours.h"
#include "inquiry/query_stream.h"

namespace weft {

class Query {
 public:
  static constexpr Time usual_patience = 15s;

  explicit Query(Question question) : question_(question) {}

  // The reports of this host, which name the first peers.
  void start_from(const std::vector<Dump>& dumps);
  bool has_contacts() const { return !hosts_.empty(); }
  // Returns within `patience`, with the reports of those that have answered. It may be called
  // again, and then leaves out the processes that were silent before.
  std::vector<Dump> ask(Time patience, const Cancel& cancel);

 private:
  // A process that can be asked, and answers for its whole host.
  struct Target {
    QueryContact contact;
    std::string key;
  };
  struct Host {
    std::vector<const Target*> untried;
    size_t calls = 0;
    SteadyClock::time_point first_call{};
  };
  struct Call {
    Call(PrivateDescriptor socket, const TlsContext& context, const Target& to);

    QueryStream stream;
    const Target& target;
    SteadyClock::time_point began = SteadyClock::now();
    bool has_asked = false;
  };

  void learn_from(const Report& report, const std::string& key);
  void dial_who_is_due();
  void dial(const Target& target, Host& host);
  bool is_done_with(Call& call, std::vector<Dump>& dumps);
  void take_answer(const Call& call, std::vector<Dump>& dumps);

  const Question question_;
  std::optional<QueryTls> tls_;  // while there are calls
  // Processes are known by their passwords, since their names may be alike.
  std::set<std::string> local_;
  std::map<std::string, Target> targets_;
  std::set<std::string> heard_;
  std::set<std::string> asked_;
  std::set<std::tuple<std::string, uint32_t, Report::Run>> seen_;  // by host, pid and run
  std::map<std::string, Host> hosts_;                              // by their first addresses
  std::list<Call> calls_;
};

}  // namespace weft
