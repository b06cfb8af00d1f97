#include "collective/reducer.h"

#include <algorithm>
#include <cstring>

#include "base/rounding.h"

namespace weft::collective {
namespace {

// It begins every message, and describes the whole operation.
struct MessageHeader {
  uint64_t count = 0;
  Reduction reduction{};
  std::array<uint64_t, 2> unused{};  // the data that follows is aligned for the widest vector
};
static_assert(sizeof(MessageHeader) == 32);

// Every receive has room for the largest message, so a host that disagrees overruns nothing.
constexpr size_t piece_size = 64 << 10;
constexpr size_t message_room = sizeof(MessageHeader) + 2 * piece_size;

size_t slot_size(const Schedule& schedule) {
  size_t messages = 0;
  for (const Round& round : schedule.rounds) messages += round.sources.size();
  return messages * message_room;
}

size_t piece_count(Reduction reduction) { return piece_size / size_of(reduction.type); }

}  // namespace

size_t Reducer::memory_needed(const Schedule& schedule) { return slots * slot_size(schedule); }

Reducer::Reducer(const Schedule& schedule, Mesh& mesh, std::byte* memory)
    : schedule_(schedule), mesh_(mesh) {
  for (size_t i = 0; i < slots; ++i) pieces_[i].slot = memory + i * slot_size(schedule);
}

Reducer::Operation& Reducer::start(Reduction reduction, const void* input, void* output,
                                   size_t count) {
  if (!reduction.supported()) {
    throw Error(Status::invalid_argument, "CollNet cannot reduce with {}", reduction.text());
  }
  if (count > INT32_MAX / size_of(reduction.type)) {
    throw Error(Status::invalid_argument, "An all-reduce of {} elements is larger than 2 GiB",
                count);
  }
  if (count > 0 && (input == nullptr || output == nullptr)) {
    throw Error(Status::invalid_argument, "A buffer of an all-reduce is NULL");
  }
  Operation& operation = operations_[operations_started_ % most_operations];
  if (operation.reducer != nullptr) {
    throw Error(Status::invalid_usage, "No more than {} all-reduces can be open", most_operations);
  }
  // An empty operation has a piece too, so that its count is compared.
  operation = {.reducer = this,
               .reduction = reduction,
               .input = static_cast<const std::byte*>(input),
               .output = static_cast<std::byte*>(output),
               .count = count,
               .pieces = std::max<size_t>(divide_up(count, piece_count(reduction)), 1)};
  ++operations_started_;
  advance();
  return operation;
}

bool Reducer::test(Operation& operation) {
  if (operation.pieces_done < operation.pieces) advance();
  if (operation.pieces_done < operation.pieces) return false;
  operation.reducer = nullptr;
  return true;
}

void Reducer::advance() try {
  while (pieces_begun_ < oldest_piece_ + slots && operations_cut_ < operations_started_) {
    Operation& operation = operations_[operations_cut_ % most_operations];
    begin_piece(pieces_[pieces_begun_++ % slots], operation);
    if (operation.pieces_begun == operation.pieces) ++operations_cut_;
  }
  // Messages are matched by their order, so a piece posts a round only after all earlier pieces.
  size_t rounds_posted = schedule_.rounds.size();
  for (size_t number = oldest_piece_; number < pieces_begun_; ++number) {
    Piece& piece = pieces_[number % slots];
    bool posted = false;
    while (piece.round < rounds_posted && (posted = post(piece)) && collect(piece)) {
      end_round(piece);
      posted = false;
    }
    rounds_posted = std::min(rounds_posted, piece.round + (posted ? 1 : 0));
    if (number == oldest_piece_ && piece.round == schedule_.rounds.size()) ++oldest_piece_;
  }
} catch (const Error& failure) {
  status_ = failure.status();
  mesh_.abandon(failure);
  throw;
} catch (...) {
  status_ = Status::system_error;
  throw;
}

void Reducer::begin_piece(Piece& piece, Operation& operation) {
  const size_t most = piece_count(operation.reduction);
  const size_t size = size_of(operation.reduction.type);
  piece.operation = &operation;
  piece.first = most * operation.pieces_begun++;
  piece.count = std::min(most, operation.count - piece.first);
  std::copy_n(operation.input + piece.first * size, piece.count * size, begin_round(piece, 0));
}

// Returns the place for this host's own data.
std::byte* Reducer::begin_round(Piece& piece, size_t round) {
  piece.round = round;
  piece.sends.clear();
  piece.receives.clear();
  const auto& [sources, targets] = schedule_.rounds[round];
  std::byte* const own =
      message_at(piece, std::ranges::find(sources, schedule_.host) - sources.begin());
  for (size_t i = 0; i < sources.size(); ++i) {
    if (sources[i] != schedule_.host) piece.receives.push_back({sources[i], message_at(piece, i)});
  }
  for (const size_t host : targets) piece.sends.push_back({host, own});
  const MessageHeader header{piece.operation->count, piece.operation->reduction};
  return std::copy_n(reinterpret_cast<const std::byte*>(&header), sizeof header, own);
}

// Returns whether all of the round's transfers are posted.
bool Reducer::post(Piece& piece) {
  bool posted = true;
  for (Leg& leg : piece.sends) {
    if (leg.transfer == nullptr)
      leg.transfer = mesh_.send(leg.host, {leg.message, message_size(piece)});
    posted &= leg.transfer != nullptr;
  }
  for (Leg& leg : piece.receives) {
    if (leg.transfer == nullptr)
      leg.transfer = mesh_.receive(leg.host, {leg.message, message_room});
    posted &= leg.transfer != nullptr;
  }
  return posted;
}

// Returns whether all of the round's transfers are done.
bool Reducer::collect(Piece& piece) {
  for (Leg& leg : piece.sends) leg.done = leg.done || mesh_.test(*leg.transfer);
  for (Leg& leg : piece.receives) {
    const std::optional<size_t> size = leg.done ? std::nullopt : mesh_.test(*leg.transfer);
    if (!size) continue;
    leg.done = true;
    check(piece, leg.host, {leg.message, *size});
  }
  return std::ranges::all_of(piece.sends, &Leg::done) &&
         std::ranges::all_of(piece.receives, &Leg::done);
}

void Reducer::check(const Piece& piece, size_t host, std::span<const std::byte> message) const {
  const Operation& ours = *piece.operation;
  MessageHeader theirs{ours.count, ours.reduction};
  if (message.size() >= sizeof theirs) std::memcpy(&theirs, message.data(), sizeof theirs);
  if (theirs.count != ours.count || theirs.reduction != ours.reduction) {
    throw Error(Status::invalid_usage,
                "The ranks disagree on an all-reduce: {} has a {} with {} elements, and {} a {} "
                "with {} elements",
                mesh_.name(schedule_.host), ours.reduction.text(), ours.count, mesh_.name(host),
                theirs.reduction.text(), theirs.count);
  }
  if (message.size() != message_size(piece)) {
    throw Error(Status::remote_error, "{} has sent a malformed piece of an all-reduce",
                mesh_.name(host));
  }
}

void Reducer::end_round(Piece& piece) {
  Operation& operation = *piece.operation;
  const size_t next = piece.round + 1;
  const bool is_last = next == schedule_.rounds.size();
  inputs_.clear();
  for (size_t i = 0; i < schedule_.rounds[piece.round].sources.size(); ++i) {
    inputs_.push_back(message_at(piece, i) + sizeof(MessageHeader));
  }
  const Form input_form = form_in(piece.round);
  std::byte* const output = is_last
                                ? operation.output + piece.first * size_of(operation.reduction.type)
                                : begin_round(piece, next);
  reduce(operation.reduction, {inputs_, input_form, output, form_in(next), piece.count});
  piece.round = next;
  if (is_last) ++operation.pieces_done;
}

// The form of the data that goes into a round. The result counts as that of a further round.
Form Reducer::form_in(size_t round) const {
  return round == 0 || round == schedule_.rounds.size() ? Form::element : Form::partial;
}

// The place for the message of one of the present round's sources.
std::byte* Reducer::message_at(const Piece& piece, size_t source) const {
  const size_t earlier = piece.round == 0 ? 0 : schedule_.rounds[0].sources.size();
  return piece.slot + (earlier + source) * message_room;
}

size_t Reducer::message_size(const Piece& piece) const {
  return sizeof(MessageHeader) +
         piece.count * size_of(piece.operation->reduction.type, form_in(piece.round));
}

}  // namespace weft::collective
