#include "report/waits.h"

#include "report/recorder.h"

namespace weft {
namespace {

// Two ticks or more, so that the wait is known to have lasted from one to the next.
constexpr Time worth_recording = 50ms;

const char* words_for(Awaited awaited) {
  constexpr const char* words[] = {"",     "receive",      "data",      "receive,data",
                                   "wire", "receive,wire", "data,wire", "receive,data,wire"};
  return words[awaited.receive + 2 * awaited.data + 4 * awaited.wire];
}

}  // namespace

std::string Awaited::text() const { return words_for(*this); }

Awaited Awaited::from_text(std::string_view text) {
  const auto has = [&](const char* word) { return text.find(word) != text.npos; };
  return {has("receive"), has("data"), has("wire")};
}

void Waits::sample(const Identity& peer, Time elapsed, Awaited awaited, bool moved) {
  if (awaited.receive) receive += elapsed;
  if (awaited.data) data += elapsed;
  if (awaited.wire) wire += elapsed;
  if (awaited.any()) any += elapsed;

  if (now.any() && awaited.any() && !moved) {
    unmoved += elapsed;
  } else {
    if (unmoved >= worth_recording) record(EventKind::wait, peer, words_for(now), unmoved);
    unmoved = {};
  }
  now = awaited;
}

void Histogram::add(Time time) {
  size_t bucket = 0;
  while (bucket + 1 < buckets && time > limit(bucket)) ++bucket;
  ++counts[bucket];
  sum += time;
}

Histogram& Histogram::operator+=(const Histogram& more) {
  for (size_t bucket = 0; bucket < buckets; ++bucket) counts[bucket] += more.counts[bucket];
  sum += more.sum;
  return *this;
}

}  // namespace weft
