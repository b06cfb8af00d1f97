#include "support/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "host/environment.h"

namespace weft::test {
namespace {

constexpr std::byte blank_byte{0xee};

// A message is a run of this cycle, so that memcpy and memcmp do the work. Its length is prime: no
// chunk that is misplaced by a multiple of 128 bytes can match.
Bytes cycle() {
  static std::byte bytes[65521];
  [[maybe_unused]] static const bool made = [] {
    uint64_t state = 1;
    // Where the plugin is told to compress, every other byte is one of four.
    const bool compressible = variable("WEFT_COMPRESS") == "on";
    for (std::byte& byte : bytes) {
      state = state * 6364136223846793005 + 1442695040888963407;
      byte = std::byte((state >> 33) % std::to_integer<int>(blank_byte));
      if (compressible && (&byte - bytes) % 2 == 1) byte &= std::byte{3};
    }
    return true;
  }();
  return bytes;
}

size_t phase_of(uint64_t message) { return message * 7919 % cycle().size(); }

// The first offset at which `bytes` differs from `pattern` repeated, or its size.
size_t first_difference(Bytes bytes, Bytes pattern, size_t phase) {
  for (size_t at = 0; at < bytes.size(); phase = 0) {
    const Bytes part = bytes.subspan(at, std::min(bytes.size() - at, pattern.size() - phase));
    if (std::memcmp(part.data(), &pattern[phase], part.size()) != 0) {
      return std::mismatch(part.begin(), part.end(), &pattern[phase]).first - bytes.begin();
    }
    at += part.size();
  }
  return bytes.size();
}

Bytes map_blank(void* address, size_t size) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE | (address ? MAP_FIXED : 0);
  void* start = mmap(address, size, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (start == MAP_FAILED) throw Failure(format("mmap of {} bytes: {}", size, errno_text(errno)));
  const Bytes bytes(static_cast<std::byte*>(start), size);
  blank(bytes);
  return bytes;
}

}  // namespace

void fill(Bytes bytes, uint64_t message) {
  for (size_t at = 0, phase = phase_of(message); at < bytes.size(); phase = 0) {
    const size_t size = std::min(bytes.size() - at, cycle().size() - phase);
    std::memcpy(&bytes[at], &cycle()[phase], size);
    at += size;
  }
}

void blank(Bytes bytes) {
  std::memset(bytes.data(), std::to_integer<int>(blank_byte), bytes.size());
}

void verify(Bytes bytes, uint64_t message) {
  const size_t at = first_difference(bytes, cycle(), phase_of(message));
  if (at == bytes.size()) return;
  throw Failure(format("byte {} of message {} ({} bytes) is {}", at, message, bytes.size(),
                       bytes[at] == blank_byte ? "missing" : "wrong"));
}

void verify_blank(Bytes bytes, const char* what) {
  static std::byte page[16 * KiB];
  [[maybe_unused]] static const bool made = (blank(page), true);
  const size_t at = first_difference(bytes, page, 0);
  if (at != bytes.size()) throw Failure(format("byte {} of {} was written", at, what));
}

Memory::Memory(size_t size) : bytes_(map_blank(nullptr, size)) {}

Memory::~Memory() { munmap(bytes_.data(), bytes_.size()); }

void Memory::renew() { map_blank(bytes_.data(), bytes_.size()); }

Registration::Registration(const Comm& comm, Bytes bytes) : comm_(comm) {
  require(comm.table().reg_mr(comm.get(), bytes.data(), bytes.size(), abi::ptr_host, region_),
          "regMr");
  if (region_ == nullptr) throw Failure("regMr gave no region");
}

void Registration::release() noexcept {
  if (region_ == nullptr) return;
  require_of_cleanup(comm_.table().dereg_mr(comm_.get(), std::exchange(region_, nullptr)),
                     "deregMr");
}

}  // namespace weft::test
