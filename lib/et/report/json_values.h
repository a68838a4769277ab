#pragma once

#include <nlohmann/json.hpp>

#include <string>

namespace et {

using Json = nlohmann::ordered_json;

// Indented JSON with a final newline. Names in a trace may be invalid UTF-8, which is replaced.
inline std::string Dump(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace et
