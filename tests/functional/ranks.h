// Tests that every MPI rank runs in step. One fails if it fails on any rank.
#pragma once

#include <gtest/gtest.h>

#include "support/flow.h"

namespace weft::test {

int rank();
int ranks();
void barrier();

class RankChannel : public Channel {
 public:
  explicit RankChannel(int peer) : peer_(peer) {}

  bool ready() override;

 private:
  void write(const void* data, size_t size) override;
  void read(void* data, size_t size) override;

  int peer_;
};

// A warning that a test has not taken out of `log_` fails it.
class RankTest : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  // The ranks pair off. In a one-way test the even one sends.
  static bool sender() { return rank() % 2 == 0; }
  Comm one_way(const Plugin& plugin, int device = 0);

  RankChannel peer_{rank() ^ 1};
  LogCapture log_{abi::LogLevel::warn};
};

// Runs once for each version of the table.
class TableTest : public RankTest, public testing::WithParamInterface<int> {};

#define FOR_EVERY_TABLE(Suite)                                                            \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Range(abi::oldest_net, abi::newest_net + 1), \
                           [](const auto& table) { return "v" + std::to_string(table.param); })

}  // namespace weft::test
