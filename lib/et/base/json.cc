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
  using enum nlohmann::json::parse_event_t;
  const std::int64_t limit = Limits().nesting;
  const auto keeps_nothing = [&](int depth, nlohmann::json::parse_event_t event, nlohmann::json&) {
    if (depth < limit || (event != array_start && event != object_start)) return false;
    throw std::length_error(fmt::format("its brackets nest deeper than the limit of {}", limit));
  };
  try {
    std::ignore = nlohmann::json::parse(json, keeps_nothing, /*allow_exceptions=*/false);
    return Ok();
  } catch (const std::length_error& error) {
    return UsageError(error.what());
  }
}

}  // namespace et
