// How a chunk crosses a link. Matching, confirmation and recovery are the same for every carrier.
#pragma once

#include "message/receiver.h"
#include "message/sender.h"

namespace weft {

struct Carrier {
  const SendCarrier& sending;
  const ReceiveCarrier& receiving;
};

// The sender cuts the message and chooses the links. It writes each chunk into the granted buffer,
// with completion data that names the buffer.
Carrier write_carrier();
// Such a write has arrived.
void on_chunk_written(Pools& pools, uint64_t completion_data, uint32_t length);

// The receiver cuts its buffer and chooses the links. It posts a receive for each chunk and says
// so; the sender answers each with a tagged message, an empty one beyond the end of its data.
Carrier tagged_carrier();

inline Carrier carrier_for(const Agreement& agreement) {
  return agreement.tagged ? tagged_carrier() : write_carrier();
}

}  // namespace weft
