// Results that can be given to a stranger. Whatever a library or a log has worded freely is left
// out, and what remains is searched for names, addresses and paths.
#include <arpa/inet.h>

#include <algorithm>
#include <cctype>

#include "base/settings_values.h"
#include "host/files.h"
#include "results.h"
#include "system.h"

namespace weft::bench {
namespace {

bool holds_address(const std::string& word) {
  std::string digits = word;
  std::ranges::replace_if(
      digits, [](unsigned char c) { return c != '.' && !std::isdigit(c); }, ' ');
  const auto is_ipv4 = [](std::string text) {
    in_addr address{};
    text.erase(text.find_last_not_of('.') + 1).erase(0, text.find_first_not_of('.'));
    return inet_pton(AF_INET, text.c_str(), &address) == 1;
  };
  return std::ranges::count(word, ':') >= 2 || std::ranges::any_of(fields(digits, " "), is_ipv4);
}

// The slash of a rate, as in "1ms,10Gbit/s)", does not make one.
bool holds_path(std::string_view word) {
  const size_t slash = word.find('/');
  if (slash == word.npos) return false;
  const bool is_rate = std::isdigit(static_cast<unsigned char>(word[0])) != 0 &&
                       word.substr(0, slash).ends_with("bit") && word.substr(slash) == "/s)";
  return !is_rate;
}

// As a whole, so that the user "al" is not found in "all-reduce".
bool holds_name(const std::string& word, const std::string& name) {
  const auto ends_at = [&](size_t at) {
    return at >= word.size() || !std::isalnum(static_cast<unsigned char>(word[at]));
  };
  for (size_t at = word.find(name); at != word.npos; at = word.find(name, at + 1)) {
    if (ends_at(at - 1) && ends_at(at + name.size())) return true;
  }
  return false;
}

class Censor {
 public:
  explicit Censor(const std::vector<std::string>& names) {
    for (const std::string& name : names) {
      // A host also goes by the first part of its name.
      const std::string first = lower_case(name.substr(0, name.find('.')));
      if (!first.empty() && !holds_address(name)) names_.push_back(first);
    }
  }

  // A path may have spaces, so the text ends where a path begins.
  std::string operator()(const std::string& text) const {
    std::vector<std::string> words;
    for (const std::string& word : fields(text, " \t\n")) {
      words.push_back(censored(word));
      if (holds_path(word) && word.find('=') == word.npos) break;
    }
    return joined(words, " ");
  }

 private:
  std::string censored(const std::string& word) const {
    const size_t equals = word.find('=');
    const std::string before = word.substr(0, equals);
    if (holds_path(before)) return "[path]";
    if (holds_address(before)) return "[address]";
    const auto is_held = [&](const std::string& name) {
      return holds_name(lower_case(before), name);
    };
    if (std::ranges::any_of(names_, is_held)) return word.ends_with(':') ? "[name]:" : "[name]";
    // A setting's value could be anything, unless it is a number.
    const bool is_plain =
        equals == word.npos || word.find_first_not_of("0123456789", equals + 1) == word.npos;
    return is_plain ? word : before + "=[value]";
  }

  std::vector<std::string> names_;
};

// Without the contender's settings, NCCL's warnings, and where the logs are.
std::string bare_failure(std::string failure, const Censor& censor,
                         const std::map<std::string, std::string>& labels) {
  failure.erase(std::min({failure.find("; rank "), failure.find(" (logs: "), failure.size()}));
  for (const auto& [label, shown] : labels) {
    const size_t end = failure.find("), ", label.size());
    if (!failure.starts_with(failure_prefix(label)) || end == failure.npos) continue;
    return format("{}{})", failure_prefix(shown), censor(failure.substr(end + 3)));
  }
  return censor(failure);
}

}  // namespace

Results anonymized(Results results) {
  const Censor censor(results.names);
  std::map<std::string, std::string> labels;
  for (Entrant& entrant : results.contenders) {
    const bool is_ours = is_one_of(entrant.label, "weft,site,ib,socket,socket-best,limit");
    const std::string shown = is_ours ? entrant.label : censor(entrant.label);
    // Two labels may have become one.
    const std::string unique =
        shown == entrant.label ? shown : format("{} #{}", shown, labels.size() + 1);
    labels[entrant.label] = unique;
    entrant.label = unique;
    entrant.transport = censor(entrant.transport);
  }
  for (std::string& failure : results.failures) failure = bare_failure(failure, censor, labels);
  for (std::string& baseline : results.baselines) baseline = labels[baseline];
  results.candidate = labels[results.candidate];
  for (Row& row : results.rows) {
    row.contender = labels[row.contender];
    row.settings = censor(row.settings);
  }
  for (auto& [name, value] : results.platform) value = censor(value);
  results.host = censor(results.host);
  results.command.clear();
  results.names.clear();
  return results;
}

}  // namespace weft::bench
