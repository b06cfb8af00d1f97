#include "platform/protocols.h"

#include <algorithm>
#include <bit>
#include <map>
#include <optional>
#include <span>

#include "base/settings_values.h"
#include "base/text.h"
#include "host/files.h"

namespace weft {
namespace {

using Names = std::span<const std::string_view>;

constexpr unsigned ll = 1, ll128 = 2, simple = 4;

// A bit for each of the names that is switched on. Empty where the choice is left to NCCL.
using Allowed = std::optional<unsigned>;

struct Choices {
  std::map<std::string, Allowed> by_collective = {{"allgather", {}},
                                                  {"allreduce", {}},
                                                  {"broadcast", {}},
                                                  {"reduce", {}},
                                                  {"reducescatter", {}}};
  // Otherwise NCCL refuses the value, unless a later release has more names.
  bool understood = true;
};

unsigned all_of(Names names) { return (1U << names.size()) - 1; }

Choices parse(std::string_view text, Names names) {
  Choices choices;
  bool first = true;
  for (const std::string& entry : fields(lower_case(text), ";")) {
    const size_t colon = entry.find(':');
    const std::string list = entry.substr(colon + 1);
    const bool negated = list.starts_with('^');
    unsigned listed = 0;
    for (const std::string& word : fields(list.substr(negated ? 1 : 0), ",")) {
      const auto found = std::ranges::find(names, word, lower_case);
      if (found != names.end()) listed |= 1U << (found - names.begin());
      choices.understood &= found != names.end();
    }
    const unsigned choice = negated ? all_of(names) & ~listed : listed;
    if (colon == entry.npos) {
      for (auto& [collective, each] : choices.by_collective) each = choice;
      choices.understood &= first;
    } else {
      choices.understood &=
          !choices.by_collective.insert_or_assign(entry.substr(0, colon), choice).second;
    }
    first = false;
  }
  return choices;
}

bool is_usable(const Choices& choices) {
  return choices.understood && std::ranges::none_of(choices.by_collective, [](const auto& entry) {
           return entry.second == 0U;
         });
}

std::string spell(Allowed choice, Names names) {
  if (!choice) return "default";
  const bool negated = std::popcount(*choice) > 3;  // which keeps it short
  std::string list;
  for (size_t i = 0; i < names.size(); ++i) {
    if ((*choice >> i & 1) != negated) list += format("{}{}", list.empty() ? "" : ",", names[i]);
  }
  if (!negated) return list;
  return list.empty() ? "all" : "^" + list;
}

// `by_default` is the choice that means the same as none, if there is such a one.
std::string normal_form(std::string_view text, Names names, Allowed by_default) {
  const Choices choices = parse(text, names);
  if (!choices.understood) return printable(lower_case(text.substr(0, 200)));
  std::string common;
  std::string exceptions;
  for (const auto& [collective, choice] : choices.by_collective) {
    const std::string list = spell(choice ? choice : by_default, names);
    if (collective == choices.by_collective.begin()->first) common = list;
    if (list != common) exceptions += format(";{}:{}", collective, list);
  }
  return common + exceptions;
}

}  // namespace

Protocols protocols_in_use(std::string_view nccl_proto, bool default_has_ll128) {
  unsigned used = 0;
  for (const auto& [collective, choice] : parse(nccl_proto, protocol_names).by_collective) {
    used |= choice.value_or(default_has_ll128 ? ll | ll128 : ll);
  }
  return {.ll = (used & ll) != 0, .ll128 = (used & ll128) != 0};
}

bool is_protocol_list(std::string_view nccl_proto) {
  return is_usable(parse(nccl_proto, protocol_names));
}

bool is_algorithm_list(std::string_view nccl_algo) {
  return is_usable(parse(nccl_algo, algorithm_names));
}

// No list equals a default that has LL128, since naming it also forces it on where NCCL would not.
std::string normal_protocols(std::string_view nccl_proto, bool default_has_ll128) {
  return normal_form(nccl_proto, protocol_names, default_has_ll128 ? Allowed() : ll | simple);
}

std::string normal_algorithms(std::string_view nccl_algo) {
  return normal_form(nccl_algo, algorithm_names, all_of(algorithm_names));
}

}  // namespace weft
