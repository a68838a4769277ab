#include "et/base/json.h"

#include <fmt/format.h>

#include "et/base/limits.h"

namespace et {

std::string JsonFault(const nlohmann::json::exception& error) {
  constexpr std::size_t kLongest = 300;  // It quotes the text that it last read, however long.
  const std::string_view what = error.what();
  return std::string(what.substr(what.find(' ') + 1, kLongest));
}

Status CheckNesting(std::string_view json) {
  const std::int64_t limit = Limits().nesting;
  std::int64_t depth = 0;
  bool is_in_string = false;
  for (std::size_t at = 0; at < json.size(); ++at) {
    const char character = json[at];
    if (character == '"') is_in_string = !is_in_string;
    if (is_in_string) {
      at += character == '\\' ? 1 : 0;
    } else if (character == ']' || character == '}') {
      --depth;
    } else if ((character == '[' || character == '{') && ++depth > limit) {
      return UsageError(fmt::format("its brackets nest deeper than the limit of {}", limit));
    }
  }
  return Ok();
}

}  // namespace et
