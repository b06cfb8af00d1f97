#include "platform/pasted_text.h"

#include <algorithm>

namespace weft {
namespace {

// UTF-8 sequences from `first` to `last`, which have one length.
struct LookAlikes {
  std::string_view first;
  std::string_view last;
  std::string_view plain;
};

constexpr LookAlikes look_alikes[] = {
    {"\u00a0", "\u00a0", " "},   // no-break space
    {"\u00ad", "\u00ad", ""},    // soft hyphen
    {"\u2000", "\u200a", " "},   // spaces of set widths
    {"\u200b", "\u200d", ""},    // zero-width space and joiners
    {"\u2010", "\u2015", "-"},   // hyphens and dashes
    {"\u2018", "\u2019", "'"},   // curved quotes
    {"\u201c", "\u201d", "\""},  //
    {"\u202f", "\u202f", " "},   // narrow no-break space
    {"\u2060", "\u2060", ""},    // word joiner
    {"\u2212", "\u2212", "-"},   // minus sign
    {"\u3000", "\u3000", " "},   // ideographic space
    {"\ufeff", "\ufeff", ""},    // byte-order mark
};

}  // namespace

std::string plain_text(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const auto* match = std::ranges::find_if(look_alikes, [&](const LookAlikes& range) {
      const std::string_view head = text.substr(0, range.first.size());
      return head >= range.first && head <= range.last;
    });
    const bool found = match != std::end(look_alikes);
    result += found ? match->plain : text.substr(0, 1);
    text.remove_prefix(found ? match->first.size() : 1);
  }
  return result;
}

}  // namespace weft
