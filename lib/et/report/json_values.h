#pragma once

#include <nlohmann/json.hpp>

#include <string>

namespace et {

using Json = nlohmann::ordered_json;

// Returns indented JSON with a final newline. Replaces invalid UTF-8, which a trace may contain.
inline std::string Dump(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace et
