// A simulated job in which one process also writes whatever records, frames, completion data and
// notes the input says. The other may fail that peer, but must not crash, loop or post memory that
// is not its to post.
#include <fuzzer/FuzzedDataProvider.h>

#include "simulation/schedule.h"

namespace {

using namespace weft;

// A record of any type, with `first` as the name of its connection, channel or link.
template <uint32_t Number>
struct AnyRecord {
  static constexpr wire::Type type{Number};
  uint32_t first;
};

class Forger {
 public:
  Forger(FuzzedDataProvider& input, sim::Schedule& schedule) : input_(input), schedule_(schedule) {}

  void forge() {
    Peer* victim = world_.find_peer(1, 0);
    Peer* forger = world_.find_peer(0, 1);
    if (victim == nullptr || forger == nullptr || forger->agreement().pairs.empty()) return;
    std::vector<uint32_t> words(byte() % 28);
    for (uint32_t& word : words) word = number();
    const wire::Bytes tail = std::as_bytes(std::span(words));
    switch (byte() % 5) {
      case 0: return append(forger->stream(), byte() % 58, tail, std::make_index_sequence<58>());
      case 1:
        return victim->on_frame({0, wide_number(), wide_number(), number(), byte(), byte()}, tail);
      case 2: return forge_note(tail);
      case 3:
        return schedule_.stack(1).parcel_receivers.on_chunk_written(
            wire::CompletionData::of_parcel(byte() % 4, number(), byte() % 64, byte() % 128));
      default: return on_chunk_written(schedule_.stack(1).pools, wide_number(), number());
    }
  }

 private:
  uint8_t byte() { return input_.ConsumeIntegral<uint8_t>(); }

  // Mostly small, since most fields are counts and indices. Names begin just below their wrap.
  uint32_t number() {
    const uint8_t first = byte();
    if (first == 255) return input_.ConsumeIntegral<uint32_t>();
    return first < 128 ? first - 8 : (first - 128) * 32;
  }
  uint64_t wide_number() { return byte() == 1 ? input_.ConsumeIntegral<uint64_t>() : number(); }

  template <size_t... Types>
  void append(RecordStream& stream, size_t type, wire::Bytes tail, std::index_sequence<Types...>) {
    ((type == Types ? stream.append(AnyRecord<Types>{number()}, tail) : void()), ...);
  }

  void forge_note(wire::Bytes body) {
    const wire::Head head{wire::Type{64U + byte() % 11}, static_cast<uint32_t>(body.size())};
    world_.forge_note(0, 1, wire::bytes_of(head));
    world_.forge_note(0, 1, body);
  }

  FuzzedDataProvider& input_;
  sim::Schedule& schedule_;
  sim::World& world_ = schedule_.world();
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  FuzzedDataProvider input(data, size);
  sim::Schedule schedule(input.ConsumeIntegral<uint16_t>());
  sim::World& world = schedule.world();
  world.fabric.on_touch = [](auto) {};  // a peer can write wherever it holds a key
  world.run_until([] { return false; }, input.ConsumeIntegralInRange(0, 12) * 1ms);
  Forger forger(input, schedule);
  try {
    while (input.remaining_bytes() > 0) {
      forger.forge();
      for (int steps = input.ConsumeIntegral<uint8_t>(); steps > 0; --steps) schedule.step();
    }
  } catch (const sim::Violation& violation) {
    if (violation.what.starts_with("a post")) std::abort();  // the rest are the forger's doing
  }
  return 0;
}
