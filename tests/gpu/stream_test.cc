// GpuStream and GDRCopy, on whichever driver is found: a stand-in or the machine's own.
#include <dlfcn.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <random>

#include "base/pages.h"
#include "host/gdrcopy.h"
#include "host/gpu_context.h"
#include "support/plugin.h"

namespace weft::test {
namespace {

class OnGpu : public testing::Test {
 protected:
  static constexpr size_t size = 256 * KiB;

  void SetUp() override {
    if (gpu_driver() == nullptr || gpu_driver()->gpus().empty()) GTEST_SKIP() << "needs a GPU";
    context_.emplace(*gpu_driver(), 0);
    pinned_.emplace(*context_, pages_.data(), pages_.size());
    gpu_ = static_cast<std::byte*>(buffer_.emplace(*context_, size).data());
    stream_.emplace(*context_).copy_to_gpu(gpu_, back_, size);  // zeros
    stream_->synchronize();
    std::ranges::generate_n(host_, size, [&] { return std::byte(random_()); });
  }

  std::vector<std::byte> on_gpu() {
    stream_->copy_to_host(back_, gpu_, size);
    stream_->synchronize();
    return {back_, back_ + size};
  }

  void store(size_t offset, uint64_t value) {
    const GpuStore one{gpu_ + offset, value};
    stream_->store({&one, 1});
  }

  uint64_t word_at(size_t offset) {
    uint64_t word = 0;
    std::memcpy(&word, &on_gpu()[offset], sizeof word);
    return word;
  }

  // Empty on a real driver.
  static std::optional<uint64_t> stream_calls() {
    void* count = dlsym(gpu_driver()->calls().library, "stand_in_stream_calls");
    if (count == nullptr) return std::nullopt;
    return reinterpret_cast<uint64_t (*)()>(count)();
  }

  std::mt19937 random_{1};
  Pages pages_{2 * size};
  std::byte* const host_ = pages_.data();
  std::byte* const back_ = host_ + size;
  std::byte* gpu_ = nullptr;
  std::optional<GpuContext> context_;
  std::optional<PinnedPages> pinned_;
  std::optional<GpuBuffer> buffer_;
  std::optional<GpuStream> stream_;
};

TEST_F(OnGpu, ListsOfCopiesActAsIfInOrder) {
  std::vector<std::byte> expected(size);
  for (int round = 0; round < 60; ++round) {
    // Some lists have targets that overlap, and some have neighbours, at one end or at both.
    const size_t span = round % 3 == 0 ? 4 * KiB : size / 2;
    std::vector<GpuCopy> in;
    std::vector<GpuCopy> out;
    size_t from = 0;
    size_t to = 0;
    for (int i = 0; i < round; ++i) {
      if (random_() % 2 == 0) from = random_() % span;
      if (random_() % 2 == 0) to = random_() % span;
      const size_t bytes = random_() % 4 == 0 ? 0 : random_() % 500;
      in.push_back({gpu_ + to, host_ + from, bytes});
      out.push_back({back_ + to, gpu_ + to, bytes});
      std::copy_n(host_ + from, bytes, &expected[to]);
      from += bytes;
      to += bytes;
    }
    stream_->copy_to_gpu(in);
    stream_->copy_to_host(out);
    stream_->synchronize();
    ASSERT_TRUE(std::equal(expected.begin(), expected.end(), back_)) << "round " << round;
    ASSERT_TRUE(on_gpu() == expected) << "round " << round;
  }
}

TEST_F(OnGpu, ManyCopiesShareACall) {
  if (!stream_calls()) GTEST_SKIP() << "only a stand-in counts calls";
  const auto calls_for = [&](size_t stride) {
    std::vector<GpuCopy> copies(100);
    for (size_t i = 0; i < copies.size(); ++i) copies[i] = {gpu_ + i * stride, host_ + i * 64, 64};
    const uint64_t before = stream_calls().value_or(0);
    stream_->copy_to_gpu(copies);
    return stream_calls().value_or(0) - before;
  };
  EXPECT_EQ(calls_for(64), 1U);
  EXPECT_EQ(calls_for(128), gpu_driver()->vendor() == GpuVendor::nvidia ? 1U : 100U);
}

TEST_F(OnGpu, AStoreFollowsTheCopiesBeforeIt) {
  constexpr uint64_t value = 0x8000'0001'0000'0003;
  stream_->copy_to_gpu(gpu_, host_, size);
  store(8, value);
  EXPECT_EQ(word_at(8), value);
  EXPECT_EQ(status_of([&] { store(4, value); }), Status::cuda_error);
}

TEST_F(OnGpu, MoreStoresThanABatchHoldsKeepTheirOrder) {
  std::vector<GpuStore> stores(1000);
  for (size_t i = 0; i < stores.size(); ++i) stores[i] = {gpu_ + i % 300 * 8, i};
  stream_->store(stores);
  EXPECT_EQ(word_at(0), 900U);
  EXPECT_EQ(word_at(size_t{299} * 8), 899U);
}

TEST_F(OnGpu, GdrCopyLoadsAndStoresWords) {
  if (gpu_driver()->vendor() != GpuVendor::nvidia) GTEST_SKIP() << "GDRCopy is NVIDIA's";
  const Environment room{{"STAND_IN_GDRCOPY", std::to_string(128 * KiB)}};
  const auto gdrcopy = GdrCopy::open();
  if (!stream_calls() && !gdrcopy) GTEST_SKIP() << "this host has no GDRCopy";
  ASSERT_TRUE(gdrcopy);
  constexpr size_t start = 128 * KiB - 8;  // so it spans two pages
  const GpuMapping mapping(*gdrcopy, gpu_ + start, 16);
  mapping.store(8, 0x1'0000'0002);
  store(start, 7);
  EXPECT_EQ(word_at(start + 8), 0x1'0000'0002U);
  EXPECT_EQ(mapping.load(0), 7U);

  EXPECT_EQ(status_of([&] { GpuMapping(*gdrcopy, host_, 8); }), Status::system_error);
  if (!stream_calls()) return;
  EXPECT_EQ(status_of([&] { GpuMapping(*gdrcopy, gpu_, size); }), Status::system_error);
}

TEST_F(OnGpu, GdrCopyMayBeAbsent) {
  if (!stream_calls()) GTEST_SKIP() << "this host may have it";
  EXPECT_FALSE(GdrCopy::open());
}

}  // namespace
}  // namespace weft::test
