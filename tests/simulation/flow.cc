#include "simulation/flow.h"

namespace weft::sim {
namespace {

constexpr size_t most_open = 4;

}  // namespace

Flow::Flow(World& world, uint64_t name, const Application& from, const Application& to,
           size_t groups)
    : world_(world), name_(name), plan_(groups), sender_{from}, receiver_{to} {
  Dice& dice = world.dice;
  const size_t most_tags = dice.one_of({1, 1, 3});
  size_t largest = 0;
  for (auto& group : plan_) {
    // Sizes come in runs, as they do from NCCL.
    if (largest == 0 || dice.one_in(6)) largest = dice.one_of<size_t>({60, 60, 300, 2500});
    const int tags = 1 + static_cast<int>(dice.below(most_tags));
    for (int tag = 0; tag < tags; ++tag) {
      const size_t size = dice.one_in(8) ? 0 : dice.below(largest);
      group.push_back({size, dice.one_of({size, size + 1, Arena::slot_size}), tag, dice.roll()});
    }
    const size_t first = dice.below(group.size());
    for (size_t i = 0; i < group.size(); ++i) sends_.push_back(group[(first + i) % group.size()]);
  }
  to.listeners[name_];
  sender_.connection = &Connections::of(world.peer(from.host, to.host)).connect(name_);
}

bool Flow::step_sender() {
  if (is_over(sender_)) return false;
  if (sender_.closing || sender_.finished == sends_.size()) return close(sender_);
  auto& sender = static_cast<Sender&>(*sender_.connection);
  if (!sender.connected()) {
    host_of(sender_).peers->send_all();
    host_of(sender_).peers->poll();
    return sender.failed() && fail(sender_, sender.report());
  }
  return (!world_.dice.one_in(3) && post_send()) || test(sender_);
}

bool Flow::step_receiver() {
  if (is_over(receiver_)) return false;
  if (receiver_.connection == nullptr) {
    auto& arrivals = receiver_.application.listeners[name_].arrivals;
    if (!arrivals.empty()) receiver_.connection = arrivals.front();
    // NCCL's own bootstrap would tell it of a sender that has gone.
    receiver_.closed = arrivals.empty() && is_over(sender_) && sender_.posted == 0;
    return receiver_.connection != nullptr || receiver_.closed;
  }
  if (receiver_.closing || complete()) return close(receiver_);
  return (!world_.dice.one_in(3) && post_receive()) || test(receiver_);
}

bool Flow::post_send() {
  Arena& arena = sender_.application.arena;
  if (sender_.posted == sends_.size() || sender_.open.size() == most_open + 2) return false;
  const Message& message = sends_[sender_.posted];
  const std::span<std::byte> bytes = arena.lend(message.size);
  fill(bytes, message.name);
  Request* request = nullptr;
  const Status status = weft::post_send(
      *host_of(sender_).peers, *static_cast<Sender*>(sender_.connection),
      {bytes.data(), bytes.size(), message.tag, &sender_.application.region}, request);
  sender_.open.push_back({request, sender_.posted++, {bytes}});
  require(request != nullptr || status != Status::success, "a send was refused");
  return status == Status::success || fail(sender_, status);
}

bool Flow::post_receive() {
  if (receiver_.posted == plan_.size() || receiver_.open.size() == most_open) return false;
  Open& open = receiver_.open.emplace_back(Open{nullptr, receiver_.posted++});
  std::vector<Buffer> buffers;
  for (const Message& message : plan_[open.first]) {
    const auto bytes = open.buffers.emplace_back(receiver_.application.arena.lend(message.room));
    buffers.push_back({bytes.data(), bytes.size(), message.tag, &receiver_.application.region});
  }
  const Status status =
      weft::post_receive(*host_of(receiver_).peers, *static_cast<Receiver*>(receiver_.connection),
                         buffers, open.request);
  require(open.request != nullptr || status != Status::success, "a receive was refused");
  // What was posted earlier may have arrived all the same.
  if (status == Status::success || receiver_.open.size() == 1) {
    return status == Status::success || fail(receiver_, status);
  }
  for (const auto bytes : open.buffers) receiver_.application.arena.take_back(bytes);
  receiver_.open.pop_back();
  --receiver_.posted;
  return false;
}

bool Flow::test(End& end) {
  if (end.open.empty()) return false;
  const Open& open = end.open.front();
  bool done = false;
  int sizes[max_group];
  const Status status = test_request(*host_of(end).peers, *open.request, done, sizes);
  if (status != Status::success) return fail(end, status);
  if (!done) return false;
  if (&end == &receiver_) check(open, sizes);
  for (const auto bytes : open.buffers) end.application.arena.take_back(bytes);
  end.open.pop_front();
  ++end.finished;
  return true;
}

void Flow::check(const Open& open, const int* sizes) const {
  for (size_t i = 0; i < open.buffers.size(); ++i) {
    const Message& message = plan_[open.first][i];
    require(static_cast<size_t>(sizes[i]) == message.size,
            "a message of {} bytes came as one of {}", message.size, sizes[i]);
    require(holds(open.buffers[i].first(message.size), message.name) &&
                is_blank(open.buffers[i].subspan(message.size)),
            "a message of {} bytes came with wrong bytes", message.size);
  }
}

bool Flow::fail(End& end, Status status) {
  end.status = status;
  end.error = end.connection->failure().what();
  return close(end);
}

void Flow::abort(bool sender) {
  End& end = sender ? sender_ : receiver_;
  if (is_over(end) || end.connection == nullptr || end.closing) return;
  end.aborted = true;
  close(end);
}

bool Flow::close(End& end) {
  Connection& connection = *end.connection;
  if (!end.closing) {
    end.closing = connection.abort();
    host_of(end).peers->send_all();
    return true;
  }
  if (!end.closing->drained() || connection.copying()) return false;
  connection.drop_transfers();
  for (const Open& open : std::exchange(end.open, {})) {
    for (const auto bytes : open.buffers) end.application.arena.take_back(bytes);
  }
  Connections::of(connection.peer()).remove(connection);
  return end.closed = true;
}

void Flow::judge() const {
  const bool killed = host_of(sender_).dead || host_of(receiver_).dead;
  const bool disturbed = killed || sender_.aborted || receiver_.aborted;
  for (const End* end : {&sender_, &receiver_}) {
    require(disturbed || end->status == Status::success, "an undisturbed connection failed: {}",
            end->error);
  }
  require(disturbed || complete(), "an undisturbed connection lost messages");
  // What a sender was told is done has arrived, though it has closed since.
  const bool all_sent = sender_.finished == sends_.size();
  require(!all_sent || killed || receiver_.aborted || complete(),
          "a receiver missed messages that were reported done: {}", receiver_.error);
}

void Flow::judge_exit() const {
  size_t sends = 0;
  for (size_t group = 0; group <= receiver_.finished && group < plan_.size(); ++group) {
    sends += plan_[group].size();
  }
  require(complete() || host_of(receiver_).dead || sender_.finished < sends,
          "a send that was reported done was lost with its process: {}", receiver_.error);
}

}  // namespace weft::sim
