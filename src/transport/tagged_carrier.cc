#include "transport/carrier.h"
#include "transport/sender.h"
#include "transport/session.h"

namespace weft {
namespace {

constexpr uint64_t tag_mask = (uint64_t{1} << 48) - 1;  // all that cxi has

class TaggedCarrier final : public Carrier {
 public:
  explicit TaggedCarrier(Session& session) : session_(session) {}

  void expect(Part& part) override {
    const size_t step = session_.dispatcher().chunk_size(part.room);
    part.chunk_count = std::max<size_t>((part.room + step - 1) / step, 1);
    part.sized = true;  // as the sum of what lands
    if (!part.deferred) session_.resources().posted_ahead += part.chunk_count;
    for (size_t index = 0; index < part.chunk_count; ++index) {
      Chunk& chunk = session_.resources().chunks.make();
      part.chunks.push_back(chunk);
      chunk.part = &part;
      chunk.index = index;
      chunk.offset = index * step;
      chunk.size = std::min<size_t>(step, part.room - chunk.offset);
      session_.dispatcher().place(chunk);
    }
  }

  void launch(Chunk& chunk) override {
    Link& link = *chunk.link;
    chunk.kind = Op::Kind::tagged_receive;
    // Each attempt has a tag of its own, so that a message left from another can match nothing.
    chunk.key = session_.resources().next_tag++ & tag_mask;
    link.expected.push_back(chunk);
    link.submit(chunk, chunk.part->data, chunk.part->region.get());
  }

  void begin(Send& send) override {
    if (send.address == wire::Grant::deferred) sender_of(send).announce_size(send);
    for (Chunk& chunk : send.chunks) sender_of(send).answer(chunk);
  }

  // The receiver will post it again.
  void on_lost(const Chunk& /*chunk*/) override {}

 private:
  Session& session_;
};

}  // namespace

std::unique_ptr<Carrier> make_tagged_carrier(Session& session) {
  return std::make_unique<TaggedCarrier>(session);
}

}  // namespace weft
