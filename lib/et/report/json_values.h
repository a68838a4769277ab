#pragma once

#include <nlohmann/json.hpp>

#include <optional>
#include <string>

// What the reports in JSON share.
namespace et {

using Json = nlohmann::ordered_json;

// Labels need not be UTF-8.
inline std::string Dump(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

template <typename T>
Json OrNull(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

}  // namespace et
