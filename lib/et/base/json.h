#ifndef ET_BASE_JSON_H_
#define ET_BASE_JSON_H_

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "et/base/result.h"

namespace et {

// For the JSON files that are not traces, which have a parser of their own.

// The library's message, without its error code.
std::string JsonFault(const nlohmann::json::exception& error);

// The library copies and prints a value by recursion, so deep nesting would overflow the stack.
Status CheckNesting(std::string_view json);

// Fails with a usage error.
template <typename Json>
Result<Json> ParseJson(std::string_view text) {
  if (const Status shallow = CheckNesting(text); !shallow.ok()) return shallow.error();
  try {
    return Json::parse(text);
  } catch (const nlohmann::json::exception& error) {
    return UsageError("it is not JSON in UTF-8: " + JsonFault(error));
  }
}

}  // namespace et

#endif  // ET_BASE_JSON_H_
