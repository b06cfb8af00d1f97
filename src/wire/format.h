// The wire format's common parts. Fields are little-endian and of fixed width, with no padding.
//
// Bytes pass between two devices in three ways:
//   - records (records.h and the two files like it) arrive once and in order, in frames (frame.h)
//     over any link;
//   - chunks carry bulk data over any link, with completion data (completion_data.h) or a tag;
//   - notes (notes.h) cross the sideband, and may arrive twice or not at all.
// Records and notes are laid out alike: a Head, a struct, and perhaps a tail of further bytes.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

namespace weft::wire {

static_assert(std::endian::native == std::endian::little);

using Bytes = std::span<const std::byte>;

inline constexpr uint32_t magic = 0x54464557;  // "WEFT"
inline constexpr uint16_t version = 4;

inline constexpr size_t max_rails = 8;  // of a device, standby rails included
inline constexpr size_t max_links = 64;
inline constexpr size_t max_chunks = 128;  // to a message
inline constexpr uint32_t max_tickets = 1 << 18;
inline constexpr size_t chunk_alignment = 128;  // LL128's unit is never split

// The key of one piece of memory on each rail.
using Keys = std::array<uint64_t, max_rails>;

// What goes with bytes that are encrypted.
struct Seal {
  uint64_t number;  // its writer never uses one twice
  std::array<uint8_t, 16> tag;
};

// The bits above the lowest four say which layer reads a record.
enum class Type : uint32_t {
  ready = 1,
  fenced,

  credit = 16,
  credit_keys,
  want_credit,
  return_credit,
  parcel_landed,
  parcel_freed,

  open = 32,
  opened,
  close,
  grant,
  rekey,
  eager,
  piece,
  ask,
  size,
  posted,
  landed,
  filled,

  join = 48,
  leave,
  segment,
  withdraw,
  release,
  put,
  puts,
  get,
  consumed,

  hello = 64,
  ping,
  pong,
  poll_request,
  answer,
  link_state,
  spill,
  goodbye,
  spare,
  received,
  data_key,
  mismatch,
};

enum class Layer : uint32_t { link, parcel, message, onesided };

constexpr Layer layer_of(Type type) { return Layer{static_cast<uint32_t>(type) >> 4}; }

// Followed by `size` bytes: the struct that `type` names, and then its tail.
struct Head {
  Type type;
  uint32_t size;
};

struct Record {
  Type type;
  Bytes body;
};

template <class T>
Bytes bytes_of(const T& value) {
  static_assert(std::has_unique_object_representations_v<T>, "padding would leak memory");
  return std::as_bytes(std::span(&value, 1));
}

// Takes a T off the front of `bytes`, if they are enough.
template <class T>
std::optional<T> take(Bytes& bytes) {
  if (bytes.size() < sizeof(T)) return std::nullopt;
  T value;
  std::memcpy(static_cast<void*>(&value), bytes.data(), sizeof value);
  bytes = bytes.subspan(sizeof value);
  return value;
}

// Takes the first record off `bytes`, if all of it is there.
inline std::optional<Record> take_record(Bytes& bytes) {
  Bytes rest = bytes;
  const auto head = take<Head>(rest);
  if (!head || head->size > rest.size()) return std::nullopt;
  bytes = rest.subspan(head->size);
  return Record{head->type, rest.first(head->size)};
}

// Gives `read` the struct at the front of `bytes`, and its tail. False if they are too few for the
// struct, or if `read` says so.
template <class Body, class Read>
bool parse(Bytes bytes, Read read) {
  const auto body = take<Body>(bytes);
  return body && read(*body, bytes);
}

// The same for a member function.
template <class Reader, class Body>
bool deliver(Bytes bytes, Reader& reader, bool (Reader::*read)(const Body&, Bytes)) {
  return parse<Body>(bytes,
                     [&](const Body& body, Bytes tail) { return (reader.*read)(body, tail); });
}

template <class Body>
constexpr size_t record_size(size_t tail = 0) {
  return sizeof(Head) + sizeof(Body) + tail;
}

// The usual tail is the key for one rail, and a copy of a fixed size needs no call.
inline void copy_tail(void* out, Bytes tail) {
  if (tail.size() == sizeof(uint64_t)) {
    std::memcpy(out, tail.data(), sizeof(uint64_t));
  } else if (!tail.empty()) {
    std::memcpy(out, tail.data(), tail.size());
  }
}

// `out` has room for `record_size` bytes.
template <class Body>
void store_record(std::byte* out, const Body& body, Bytes tail) {
  const Head head{Body::type, static_cast<uint32_t>(sizeof body + tail.size())};
  std::memcpy(out, &head, sizeof head);
  std::memcpy(out + sizeof head, bytes_of(body).data(), sizeof body);
  copy_tail(out + record_size<Body>(), tail);
}

template <class Body>
void append(std::vector<std::byte>& buffer, const Body& body, Bytes tail = {}) {
  const Head head{Body::type, static_cast<uint32_t>(sizeof body + tail.size())};
  for (const Bytes part : {bytes_of(head), bytes_of(body), tail}) {
    buffer.insert(buffer.end(), part.begin(), part.end());
  }
}

// Reads one key for each of the first few rails.
inline bool read_keys(Keys& keys, Bytes bytes) {
  if (bytes.empty() || bytes.size() > sizeof keys || bytes.size() % sizeof keys[0] != 0) {
    return false;
  }
  copy_tail(keys.data(), bytes);
  return true;
}

// Text in a field of fixed size.
template <size_t N>
void store_text(std::array<char, N>& field, std::string_view text) {
  text.copy(field.data(), N);
}

template <size_t N>
std::string_view stored_text(const std::array<char, N>& field) {
  const std::string_view all(field.data(), N);
  return all.substr(0, all.find('\0'));
}

}  // namespace weft::wire
