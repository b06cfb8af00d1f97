#include "inquiry/query_server.h"

#include <algorithm>

#include "base/log.h"
#include "host/thread.h"

namespace weft {
namespace {

constexpr size_t most_queries = 16;
constexpr size_t longest_question = 256;
constexpr Time time_to_ask = 5s;
constexpr Time time_to_read = 15s;

}  // namespace

QueryServer::Caller::Caller(PrivateDescriptor socket, const TlsContext& context,
                            const Secret& secret)
    : stream(std::move(socket), context, TlsSession::Role::callee, secret),
      deadline(SteadyClock::now() + time_to_ask) {}

void QueryServer::admit(PrivateDescriptor socket) {
  const std::lock_guard lock(mutex_);
  if (arrivals_.size() == most_queries) arrivals_.erase(arrivals_.begin());
  arrivals_.push_back(std::move(socket));
  if (is_running_) return;
  if (thread_.joinable()) thread_.join();
  try {
    thread_ = start_thread("weft-query", [this] { run(); });
    is_running_ = true;
  } catch (const Error& error) {
    give_up(error);
  }
}

void QueryServer::stop() {
  stopping_ = true;
  if (thread_.joinable()) thread_.join();
}

void QueryServer::run() {
  try {
    serve();
  } catch (const std::exception& error) {
    const std::lock_guard lock(mutex_);
    give_up(error);
  }
}

// The job does not depend on its queries, so a failure is no warning.
void QueryServer::give_up(const std::exception& error) {
  log::info("A query from another host goes unanswered: {}", error.what());
  arrivals_.clear();
  is_running_ = false;
}

void QueryServer::serve() {
  const QueryTls tls;
  const Secret secret = query_secret(access_.password, access_.key);
  std::list<Caller> callers;
  while (!stopping_ && !QueryTls::is_ending()) {
    for (PrivateDescriptor& socket : take_arrivals(callers.empty())) {
      callers.emplace_back(std::move(socket), tls.context(), secret);
      // Strangers cannot push out a caller who has shown that it knows the secret.
      if (callers.size() <= most_queries) continue;
      callers.erase(std::ranges::find_if(
          callers, [](const Caller& caller) { return !caller.stream.is_established(); }));
    }
    if (callers.empty()) return;
    std::vector<pollfd> sources;
    sources.reserve(callers.size());
    for (const Caller& caller : callers) sources.push_back(caller.stream.source());
    poll(sources.data(), sources.size(), cancel_delay.count());
    callers.remove_if([&](Caller& caller) { return is_done_with(caller); });
  }
}

std::vector<PrivateDescriptor> QueryServer::take_arrivals(bool end_if_none) {
  const std::lock_guard lock(mutex_);
  if (end_if_none && arrivals_.empty()) is_running_ = false;
  return std::exchange(arrivals_, {});
}

bool QueryServer::is_done_with(Caller& caller) const {
  QueryStream& stream = caller.stream;
  if (!stream.advance() || stream.received().size() > longest_question) return true;
  if (!caller.is_answered && stream.received().ends_with('\n')) {
    stream.write(answer_text(ask_own_host(stopping_), Question::from_text(stream.received())));
    caller.is_answered = true;
    caller.deadline = SteadyClock::now() + time_to_read;
  }
  return (caller.is_answered && stream.has_sent_all()) || SteadyClock::now() > caller.deadline;
}

}  // namespace weft
