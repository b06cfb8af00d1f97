// The codec, the cipher and the cold copy, on seeded inputs.
#include <gtest/gtest.h>

#include <random>
#include <set>

#include "base/cold_copy.h"
#include "coding/cipher.h"
#include "coding/codec.h"
#include "tools/tensors.h"

namespace weft {
namespace {

using Data = std::vector<std::byte>;

Data tensor(Contents contents, size_t size, uint64_t seed = 1) {
  Data bytes(size);
  fill_with(contents, bytes, seed);
  return bytes;
}

// Each 4 bytes of data have the same flag beside them.
Data as_ll_message(Data bytes) {
  for (size_t at = 0; at < bytes.size(); ++at) {
    if (at % 8 >= 4) bytes[at] = std::byte(at % 8 == 4 ? 77 : 0);
  }
  return bytes;
}

// Runs of different kinds, which a sample takes for something that most of them are not.
Data medley(std::mt19937_64& random) {
  Data bytes;
  for (size_t runs = 1 + random() % 3; runs > 0; --runs) {
    const size_t size = random() % (size_t{64} << random() % 11);
    Data run = tensor(static_cast<Contents>(random() % 4), size, random());
    if (random() % 5 == 0) run = as_ll_message(run);
    if (random() % 5 == 0) std::ranges::for_each(run, [](std::byte& b) { b &= std::byte{0x87}; });
    bytes.insert(bytes.end(), run.begin(), run.end());
  }
  for (size_t flips = random() % 3; flips > 0 && !bytes.empty(); --flips) {
    bytes[random() % bytes.size()] = std::byte(random());
  }
  return bytes;
}

Data compressed(const Data& piece, Effort effort) {
  Data out(piece.size());
  out.resize(Codec().compress(piece, effort, out));
  return out;
}

TEST(ColdCopy, CopiesItsBytesAndNoOthersAtEveryAlignment) {
  const Data source = tensor(Contents::random, 400);
  for (ptrdiff_t at = 0; at < 64; ++at) {
    for (ptrdiff_t size = 0; size < 270; ++size) {
      Data target(source.size());
      Data expected = target;
      const auto from = source.begin() + at * 7 % 64;
      std::copy_n(from, size, expected.begin() + at);
      cold_copy(&target[at], &*from, size);
      ASSERT_EQ(target, expected) << size << " bytes at " << at;
    }
  }
}

TEST(Codec, FindsTheWidthAndReachesNearlyTheEntropy) {
  constexpr size_t size = 128 << 10;
  const struct {
    Data piece;
    size_t width;
    double fast;
    double dense;
  } kinds[] = {{tensor(Contents::bf16, size), 2, 1.35, 1.44},
               {tensor(Contents::autocast, size), 4, 2.7, 2.88},
               {as_ll_message(tensor(Contents::random, size)), 8, 1.99, 1.99},
               {tensor(Contents::zeros, size), 1, 1000, 1000}};
  for (const auto& kind : kinds) {
    EXPECT_EQ(make_plan(kind.piece).width, kind.width);
    for (const Effort effort : {Effort::fast, Effort::dense}) {
      const auto left = static_cast<double>(compressed(kind.piece, effort).size());
      ASSERT_GT(left, 0);
      EXPECT_GT(size / left, effort == Effort::fast ? kind.fast : kind.dense) << kind.width;
      EXPECT_NEAR(make_plan(kind.piece).share(effort), left / size, 0.02) << kind.width;
    }
  }
}

TEST(Codec, LeavesRandomBytesAlone) {
  for (uint64_t seed = 0; seed < 50; ++seed) {
    const Plan plan = make_plan(tensor(Contents::random, 16 << 10, seed));
    EXPECT_EQ(plan.share(Effort::fast), 1) << seed;
    EXPECT_EQ(plan.share(Effort::dense), 1) << seed;
  }
}

TEST(Codec, RestoresEveryByteAndKeepsToItsRoom) {
  constexpr std::byte guard{0x5a};
  std::array codecs{Codec(Simd::baseline), Codec()};
  size_t shrunk = 0;
  for (uint64_t seed = 0; seed < 1500; ++seed) {
    Codec& codec = codecs[seed / 2 % 2];
    std::mt19937_64 random(seed);
    const Data piece = medley(random);
    const size_t room = random() % 4 == 0 ? random() % (piece.size() + 1) : piece.size();
    Data out(room + 64, guard);
    const size_t size =
        codec.compress(piece, seed % 2 == 0 ? Effort::fast : Effort::dense, {out.data(), room});
    ASSERT_LE(size, room) << seed;
    ASSERT_EQ(Data(out.begin() + std::ssize(out) - 64, out.end()), Data(64, guard)) << seed;
    if (size == 0) continue;
    ++shrunk;
    Data restored(piece.size());
    ASSERT_TRUE(codec.decompress({out.data(), size}, restored)) << seed;
    ASSERT_EQ(restored, piece) << seed;
  }
  EXPECT_GT(shrunk, 300U);
}

TEST(Codec, GivesTheSameBytesWithEachKindOfVector) {
  if (best_simd() == Simd::baseline) GTEST_SKIP() << "this CPU has only one kind";
  for (uint64_t seed = 0; seed < 300; ++seed) {
    std::mt19937_64 random(seed);
    const Data piece = medley(random);
    const Data expected = compressed(piece, Effort::fast);
    for (const Simd simd : {Simd::baseline, Simd::avx2}) {
      Data out(piece.size());
      out.resize(Codec(simd).compress(piece, Effort::fast, out));
      ASSERT_EQ(out, expected) << seed;
      Data restored(piece.size());
      ASSERT_TRUE(out.empty() || (Codec(simd).decompress(out, restored) && restored == piece))
          << seed;
    }
  }
}

TEST(Codec, WritesNothingOutsideItsPieceWhateverItIsGiven) {
  constexpr std::byte guard{0x5a};
  std::array codecs{Codec(Simd::baseline), Codec()};
  size_t refused = 0;
  for (uint64_t seed = 0; seed < 1500; ++seed) {
    std::mt19937_64 random(seed);
    const Data piece = medley(random);
    Data damaged = compressed(piece, seed % 2 == 0 ? Effort::fast : Effort::dense);
    if (damaged.empty()) continue;
    size_t size = piece.size();
    switch (random() % 4) {
      case 0: damaged[random() % std::min<size_t>(damaged.size(), 65)] = std::byte(random()); break;
      case 1: damaged[random() % damaged.size()] = std::byte(random()); break;
      case 2: damaged.resize(random() % (damaged.size() + 9)); break;
      default: size = random() % (2 * size);
    }
    Data target(64 + size + 64, guard);
    if (codecs[seed / 2 % 2].decompress(damaged, {&target[64], size})) {
      std::fill_n(&target[64], size, guard);
    } else {
      ++refused;
    }
    ASSERT_EQ(target, Data(target.size(), guard)) << seed;
  }
  EXPECT_GT(refused, 200U);
}

struct TwoEnds {
  Secret one = derive_secret(wire::bytes_of(1), "test");
  Secret other = derive_secret(wire::bytes_of(2), "test");
  Cipher writer{one, other};
  Cipher reader{other, one};
};

// The keys change after the first few.
TEST(Cipher, UsesNoNonceTwiceAndOpensInAnyOrder) {
  TwoEnds ends;
  const Data plain(100);
  std::vector<std::pair<wire::Seal, Data>> sent(64, {{}, plain});
  std::set<uint64_t> numbers;
  std::set<Data> texts{plain};
  for (auto& [seal, bytes] : sent) {
    seal = ends.writer.seal({}, bytes, bytes.data());
    EXPECT_TRUE(numbers.insert(seal.number).second);
    EXPECT_TRUE(texts.insert(bytes).second);
  }
  std::ranges::shuffle(sent, std::mt19937_64(plain.size()));
  for (auto& [seal, bytes] : sent) {
    EXPECT_TRUE(ends.reader.open(seal, {}, bytes, bytes.data()));
    EXPECT_EQ(bytes, plain);
  }
}

TEST(Cipher, RefusesAnyChangeAndItsOwnBytes) {
  TwoEnds ends;
  struct {
    wire::Seal seal;
    std::array<std::byte, 8> header;
    std::array<std::byte, 40> bytes;
  } sent{};
  sent.seal = ends.writer.seal(sent.header, sent.bytes, sent.bytes.data());
  Data out(sent.bytes.size());
  for (size_t bit = 0; bit < 8 * sizeof sent; ++bit) {
    auto changed = sent;
    std::as_writable_bytes(std::span(&changed, 1))[bit / 8] ^= std::byte(1 << bit % 8);
    EXPECT_FALSE(ends.reader.open(changed.seal, changed.header, changed.bytes, out.data())) << bit;
  }
  EXPECT_FALSE(
      ends.reader.open(sent.seal, sent.header, std::span(sent.bytes).first(39), out.data()));
  EXPECT_FALSE(ends.writer.open(sent.seal, sent.header, sent.bytes, out.data()));
  EXPECT_TRUE(ends.reader.open(sent.seal, sent.header, sent.bytes, out.data()));
}

}  // namespace
}  // namespace weft
