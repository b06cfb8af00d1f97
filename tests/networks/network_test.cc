// On a random network, a job either runs at most of what the working links can carry, or soon fails
// with the true cause. Each host sends to the next in turn.
#include <algorithm>
#include <deque>
#include <numeric>

#include "networks/judge.h"
#include "support/wire.h"

namespace weft::test::networks {
namespace {

Hop hop_from(const Drawing& drawing, size_t host) {
  return {drawing.hosts[host], drawing.hosts[(host + 1) % drawing.hosts.size()]};
}

// The senders of the hops that can work, and then of the first that cannot, which ends the job.
std::vector<size_t> turns(const Drawing& drawing) {
  std::vector<size_t> hosts;
  std::optional<size_t> cut_off;
  for (size_t host = 0; host < drawing.hosts.size(); ++host) {
    if (hop_from(drawing, host).capacity() > 0) {
      hosts.push_back(host);
    } else if (!cut_off) {
      cut_off = host;
    }
  }
  if (cut_off) hosts.push_back(*cut_off);
  return hosts;
}

// Adds a line for each hop to `report`, and returns the first promise that was broken.
std::string run_job(const Drawing& drawing, std::vector<std::string>& report) {
  // The usual timeout is 2 minutes.
  const Environment settings{{"WEFT_PEER_TIMEOUT", format("{:.0f}", deadline().count() / 2)},
                             {"WEFT_SPIN", "0"},
                             {"NCCL_SOCKET_IFNAME", "^lo"}};
  const bool timed = from_environment("TEST_TIMED", 0) != 0;
  keep_libfabric_loaded();
  std::deque<Rank> ranks;
  for (const Host& host : drawing.hosts) ranks.emplace_back(host, drawing.strict_arp);

  std::string first_broken;
  for (const size_t host : turns(drawing)) {
    const Hop hop = hop_from(drawing, host);
    const Outcome outcome = transfer(hop, ranks[host], ranks[(host + 1) % ranks.size()], timed);
    const std::string broken = broken_promise(hop, outcome);
    report.push_back(summary(hop, outcome) + (broken.empty() ? "" : " WRONG: " + broken));
    if (first_broken.empty()) first_broken = broken;
    if (outcome.ending != Outcome::Ending::delivered) break;
  }
  for (Rank& rank : ranks) rank.quit();
  return first_broken;
}

class Networks : public testing::TestWithParam<long> {};

TEST_P(Networks, RunOrSayWhy) {
  NEEDS_WIRE();
  const Drawing drawing = draw(GetParam());
  std::vector<std::string> report = drawing.lines();
  std::string broken;
  try {
    broken = run_job(drawing, report);
  } catch (const Failure& failure) {
    broken = failure.what();
  }
  for (const std::string& line : report) std::puts(("# " + line).c_str());
  if (!broken.empty()) FAIL() << broken;
}

std::vector<long> seeds() {
  std::vector<long> seeds(from_environment("TEST_NETWORKS", 1));
  std::iota(seeds.begin(), seeds.end(), from_environment("TEST_SEED", 1));
  // The usual sample gets some rare networks too. In the first three, a NIC with both families
  // meets one with only IPv6. In the others, a subnet spans two switches that are not joined.
  if (from_environment("TEST_TIMED", 0) == 0 && from_environment("TEST_SEED", 0) == 0) {
    for (const long rare : {51, 75, 190, 98, 158}) {
      if (std::ranges::count(seeds, rare) == 0) seeds.push_back(rare);
    }
  }
  return seeds;
}

INSTANTIATE_TEST_SUITE_P(, Networks, testing::ValuesIn(seeds()),
                         [](const auto& seed) { return format("seed{}", seed.param); });

}  // namespace
}  // namespace weft::test::networks
