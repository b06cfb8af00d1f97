// A JSON value. nlohmann-json is slow to compile, so only json.cc includes it.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <utility>

namespace weft {

class Json {
 public:
  Json();  // null
  Json(bool value);
  Json(int64_t value);
  Json(uint64_t value);
  Json(int value) : Json(int64_t{value}) {}
  Json(unsigned value) : Json(uint64_t{value}) {}
  Json(double value);
  Json(std::string_view value);
  Json(const std::string& value) : Json(std::string_view(value)) {}
  Json(const char* value) : Json(std::string_view(value)) {}
  Json(const Json& other);
  Json& operator=(const Json& other);
  ~Json();

  // Null for an empty text.
  static Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }
  // Its members keep their order.
  static Json object(std::initializer_list<std::pair<std::string_view, Json>> members = {});
  static Json array();
  template <class Range, class Convert>
  static Json array(const Range& range, Convert convert) {
    Json result = array();
    for (const auto& element : range) result.push_back(convert(element));
    return result;
  }

  void set(std::string_view key, const Json& value);
  void push_back(const Json& value);

  // Indented, unless it has to fit one line.
  std::string text(bool one_line = false) const;

 private:
  std::unique_ptr<nlohmann::ordered_json> value_;
};

}  // namespace weft
