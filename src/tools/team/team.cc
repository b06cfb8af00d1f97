#include "tools/team/team.h"

#include "base/status.h"

namespace weft {

// The hub's answer has a frame for each rank: empty if it is left out, or else '+' and its words.
std::vector<std::optional<std::string>> Team::exchange(std::string_view mine,
                                                       SteadyClock::duration patience) {
  const std::string answer = is_hub() ? relay(mine, patience) : ask_hub(mine, patience);
  std::string_view frames = answer;
  std::vector<std::optional<std::string>> all(size());
  for (std::optional<std::string>& said : all) {
    const std::string frame = take_frame(frames).value_or("");
    if (!frame.empty()) said = frame.substr(1);
  }
  return all;
}

void Team::barrier(SteadyClock::duration patience) {
  const auto all = exchange(std::string_view(), patience);
  for (size_t rank = 0; rank < size(); ++rank) {
    if (!all[rank]) throw Error(Status::remote_error, "rank {} has stopped answering", rank);
  }
}

std::vector<std::optional<std::string>> Team::gather(std::string_view mine,
                                                     SteadyClock::duration patience) {
  const auto deadline = SteadyClock::now() + patience;
  if (!is_hub()) {
    sockets_[hub_]->send(mine, deadline);  // the next exchange says so if the hub is lost
    return {};
  }
  std::vector<std::optional<std::string>> all(size());
  for (size_t rank = 0; rank < size(); ++rank) {
    if (rank == rank_) all[rank] = mine;
    if (sockets_[rank]) all[rank] = sockets_[rank]->receive(deadline);
    if (!all[rank]) sockets_[rank].reset();
  }
  return all;
}

std::string Team::relay(std::string_view mine, SteadyClock::duration patience) {
  std::string answer;
  for (const std::optional<std::string>& said : gather(mine, patience)) {
    answer += framed(said ? '+' + *said : "");
  }
  const auto deadline = SteadyClock::now() + patience;
  for (std::optional<TimedSocket>& socket : sockets_) {
    if (socket && !socket->send(answer, deadline)) socket.reset();
  }
  return answer;
}

std::string Team::ask_hub(std::string_view mine, SteadyClock::duration patience) {
  // The hub may be late itself, and then wait for another.
  const auto deadline = SteadyClock::now() + 3 * patience;
  TimedSocket& hub = *sockets_[hub_];
  auto answer = hub.send(mine, deadline) ? hub.receive(deadline) : std::nullopt;
  if (!answer) {
    throw Error(Status::remote_error, "rank {} has lost touch with rank {}, which leads", rank_,
                hub_);
  }
  return std::move(*answer);
}

}  // namespace weft
