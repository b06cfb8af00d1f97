#include "networks/judge.h"

#include <algorithm>

#include "host/files.h"

namespace weft::test::networks {
namespace {

using Ending = Outcome::Ending;

bool says(std::string_view log, std::initializer_list<std::string_view> phrases) {
  return std::ranges::any_of(phrases, [&](auto phrase) { return log.find(phrase) != log.npos; });
}

// Every rank lives to the end. One may give up on another, and the other may say so.
bool calls_peer_dead(const Outcome& outcome) {
  const auto lines = fields(outcome.sender_log + outcome.receiver_log, "\n");
  return std::ranges::any_of(lines, [&](const std::string& line) {
    if (outcome.ending == Ending::failed && says(line, {"given up on us"})) return false;
    return says(line, {"has exited", "was killed", "no longer there"});
  });
}

// As in "198.18.0.2 port 40001: No route to host".
bool gives_answer_of(const Nic& nic, const std::string& log) {
  return std::ranges::any_of(nic.addresses, [&](const Address& address) {
    return says(log, {address.text() + " port "});
  });
}

std::string wrong_cause(const Hop& hop, const Outcome& outcome) {
  const std::string& log = outcome.sender_log;
  if (hop.passes_small_packets()) {
    return says(log + outcome.receiver_log, {"MTU"}) ? "" : "the MTU is not named";
  }
  if (says(log + outcome.receiver_log, {"MTU"})) return "the MTU is blamed wrongly";
  for (const Nic& nic : hop.to.nics) {
    if (!nic.stub() && !gives_answer_of(nic, log)) return "an address and its answer are not named";
  }
  const bool all_ours = std::ranges::all_of(
      hop.to.nics, [&](const Nic& nic) { return hop.from.owns(nic.addresses[0]); });
  if (all_ours && !says(log, {"this host", "our own", "same address"})) {
    return "the duplicate address is not named";
  }
  return {};
}

std::string wrong_rate(const Hop& hop, const Outcome& outcome) {
  const double promised = promised_share * hop.capacity();
  if (hop.capacity(outcome.senders, outcome.receivers) < promised) return "working NICs are idle";
  if (!outcome.megabits) return {};
  // Messages finish in bursts, which can flatter a short measurement, but not by this much.
  if (*outcome.megabits > 1.25 * hop.capacity()) return "it beats the test's bound";
  return *outcome.megabits < promised ? "it is slow" : "";
}

}  // namespace

std::string broken_promise(const Hop& hop, const Outcome& outcome) {
  if (outcome.ending == Ending::hung) return "it hangs";
  if (calls_peer_dead(outcome)) return "a live peer is called dead";
  const bool delivered = outcome.ending == Ending::delivered;
  if (hop.capacity() > 0) return delivered ? wrong_rate(hop, outcome) : "it fails on working links";
  return delivered ? "it beats the test's bound" : wrong_cause(hop, outcome);
}

std::string summary(const Hop& hop, const Outcome& outcome) {
  const char* endings[] = {"delivered", "failed", "hung"};
  std::string text =
      format("{} to {} can carry {:.1f} Mbit/s: {} after {:.1f} s", hop.from.name, hop.to.name,
             hop.capacity(), endings[static_cast<int>(outcome.ending)], outcome.time.count());
  if (outcome.megabits) text += format(", at {:.0f}%", 100 * *outcome.megabits / hop.capacity());
  return format("{} ({})", text, outcome.counters);
}

}  // namespace weft::test::networks
