#pragma once

#include <nlohmann/json.hpp>

#include <string>
#include <string_view>

#include "et/base/result.h"

namespace et {

// For the JSON files that are not traces, which have a parser of their own.

// The library's message, without its error code.
std::string JsonFault(const nlohmann::json::exception& error);

// Fails on what the library would name badly or pass over: the markers of a merge conflict, a key
// that is given twice, and nesting so deep that its recursion would overflow the stack.
Status CheckJsonText(std::string_view json);

// Fails with a usage error.
template <typename Json>
Result<Json> ParseJson(std::string_view text) {
  if (const Status sound = CheckJsonText(text); !sound.ok()) return sound.error();
  try {
    return Json::parse(text);
  } catch (const nlohmann::json::exception& error) {
    return UsageError("it is not JSON in UTF-8: " + JsonFault(error));
  }
}

}  // namespace et
