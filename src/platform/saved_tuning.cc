#include "platform/saved_tuning.h"

#include <algorithm>
#include <array>

#include "base/settings_values.h"
#include "base/status.h"
#include "host/files.h"
#include "platform/protocols.h"

namespace weft {
namespace {

// Takes the first word off `text`.
std::string take_word(std::string_view& text) {
  const size_t gap = std::min(text.find_first_of(" \t"), text.size());
  std::string word = lower_case(text.substr(0, gap));
  text = trimmed(text.substr(gap));
  return word;
}

const TunableCollective& collective_called(const std::string& name) {
  const auto found = std::ranges::find(tunable_collectives(), name, &TunableCollective::name);
  if (found != tunable_collectives().end()) return *found;
  throw Error(Status::invalid_usage,
              "'tune' takes all-reduce, all-gather or reduce-scatter, not '{}'", name);
}

Method method_called(const TunableCollective& collective, const std::string& name) {
  std::string known;
  for (const Method method : collective.methods) {
    if (lower_case(method_text(method)) == name) return method;
    known += (known.empty() ? "" : ", ") + method_text(method);
  }
  throw Error(Status::invalid_usage, "{} takes one of {}, not '{}'", collective.name, known, name);
}

}  // namespace

const std::vector<TunableCollective>& tunable_collectives() {
  using enum abi::Algorithm;
  using enum abi::Protocol;
  static const std::vector<Method> of_parts = {
      {ring, ll}, {ring, ll128}, {ring, simple}, {pat, simple}};
  static const std::vector<TunableCollective> all = {
      {abi::Collective::all_reduce,
       "all-reduce",
       {{ring, ll},
        {ring, ll128},
        {ring, simple},
        {tree, ll},
        {tree, ll128},
        {tree, simple},
        {nvls_tree, simple}}},
      {abi::Collective::all_gather, "all-gather", of_parts},
      {abi::Collective::reduce_scatter, "reduce-scatter", of_parts}};
  return all;
}

std::string method_text(Method method) {
  return format("{}/{}", algorithm_names.at(static_cast<size_t>(method.algorithm)),
                protocol_names.at(static_cast<size_t>(method.protocol)));
}

TuningRule TuningRule::parse(std::string_view text) {
  const TunableCollective& collective = collective_called(take_word(text));
  const Method method = method_called(collective, take_word(text));
  const size_t to = std::min(lower_case(text).find("to"), text.size());
  const auto least = parse_size(text.substr(0, to));
  const auto most = to < text.size() ? parse_size(text.substr(to + 2)) : std::nullopt;
  if (!least || !most || *least > *most) {
    throw Error(Status::invalid_usage, "'tune' ends with sizes such as '64 KiB to 1 MiB', not '{}'",
                text);
  }
  return {&collective, method, *least, *most};
}

std::string TuningRule::text() const {
  return format("{} {} {} to {}", of->name, method_text(method), size_text(least_bytes),
                size_text(most_bytes));
}

CommShape CommShape::parse(std::string_view text) {
  const std::vector<std::string> words = fields(lower_case(text), " \t");
  if (words.size() == 5 && words[1] == "ranks" && words[2] == "on" && words[4] == "hosts") {
    const CommShape shape{parse_count(words[0]).value_or(0), parse_count(words[3]).value_or(0)};
    if (shape.hosts >= 2 && shape.ranks >= shape.hosts) return shape;
  }
  throw Error(Status::invalid_usage,
              "'shape' is like '16 ranks on 2 hosts', with two hosts or more, not '{}'", text);
}

std::string CommShape::text() const { return format("{} ranks on {} hosts", ranks, hosts); }

std::optional<Method> CollectiveTuning::method_for(abi::Collective collective, size_t bytes) const {
  for (const TuningRule& rule : rules) {
    const bool fits = bytes >= rule.least_bytes && bytes <= rule.most_bytes;
    if (fits && rule.of->collective == collective) return rule.method;
  }
  return std::nullopt;
}

std::string tuning_lines(CommShape shape, const CollectiveTuning& tuning) {
  std::string lines = format("shape {}\n", shape.text());
  for (const TuningRule& rule : tuning.rules) lines += format("tune {}\n", rule.text());
  return lines;
}

// FNV-1a, which every build computes alike.
std::string tunings_digest(const Tunings& tunings) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const auto& [shape, tuning] : tunings) {
    for (const unsigned char c : tuning_lines(shape, tuning)) hash = (hash ^ c) * 0x100000001b3;
  }
  return tunings.empty() ? "none" : format("{:016x}", hash);
}

}  // namespace weft
