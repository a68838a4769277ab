#include "et/base/json.h"

#include <fmt/format.h>

#include <set>
#include <vector>

#include "et/base/limits.h"
#include "et/base/text.h"

namespace et {
namespace {

struct StructureCheck : nlohmann::json::json_sax_t {
  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool start_object(std::size_t /*size*/) override { return Enter(); }
  bool start_array(std::size_t /*size*/) override { return Enter(); }
  bool end_object() override { return Leave(); }
  bool end_array() override { return Leave(); }
  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    return false;  // ParseJson reports syntax errors.
  }

  bool key(string_t& name) override {
    if (keys.back().insert(name).second) return true;
    fault = fmt::format("the key \"{}\" is given twice in one object", name.substr(0, 100));
    return false;
  }

  bool Enter() {
    keys.emplace_back();
    if (std::ssize(keys) <= Limits().nesting) return true;
    fault = fmt::format("its brackets nest deeper than the limit of {}", Limits().nesting);
    return false;
  }

  bool Leave() {
    keys.pop_back();
    return true;
  }

  std::vector<std::set<std::string>> keys;  // The keys seen so far in each open bracket.
  std::string fault;
};

Status CheckForConflict(std::string_view text) {
  std::int64_t line = 1;
  for (std::size_t at = 0; at < text.size();
       at = std::min(text.find('\n', at), text.size()) + 1, ++line) {
    if (!IsOneOf(text.substr(at, 7), {"<<<<<<<", "=======", ">>>>>>>"})) continue;
    return UsageError(fmt::format(
        "line {} has the marker of a merge conflict; resolve that, or write the file again", line));
  }
  return Ok();
}

}  // namespace

std::string JsonFault(const nlohmann::json::exception& error) {
  constexpr std::size_t kLongest = 300;  // The message quotes the last token, however long.
  const std::string_view what = error.what();
  return std::string(what.substr(what.find(' ') + 1, kLongest));
}

Status CheckJsonText(std::string_view json) {
  if (Status markers = CheckForConflict(json); !markers.ok()) return markers;
  StructureCheck check;
  nlohmann::json::sax_parse(json, &check);
  return check.fault.empty() ? Ok() : UsageError(check.fault);
}

}  // namespace et
