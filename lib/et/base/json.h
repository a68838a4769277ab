#pragma once

#include <nlohmann/json.hpp>

#include <string>
#include <string_view>

#include "et/base/result.h"

namespace et {

// Helpers for JSON files other than execution traces, which are parsed by JsonTape.

// The message of an nlohmann::json exception, without its error code.
std::string JsonFault(const nlohmann::json::exception& error);

// Rejects what nlohmann::json would ignore or report badly: merge conflict markers, duplicate keys,
// and nesting deep enough to overflow the stack.
Status CheckJsonText(std::string_view json);

// Checks `text` with CheckJsonText, then parses it. Any failure is a usage error.
template <typename Json>
Result<Json> ParseJson(std::string_view text) {
  if (const Status checked = CheckJsonText(text); !checked.ok()) return checked.error();
  try {
    return Json::parse(text);
  } catch (const nlohmann::json::exception& error) {
    return UsageError("it is not JSON in UTF-8: " + JsonFault(error));
  }
}

}  // namespace et
