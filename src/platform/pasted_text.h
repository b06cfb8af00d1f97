// Text as it arrives from web pages, chat programs and word processors.
#pragma once

#include <string>
#include <string_view>

namespace weft {

// `text` with Unicode's spaces, dashes and quotes as ASCII, and without its invisible characters.
std::string plain_text(std::string_view text);

}  // namespace weft
