#include "et/chakra/groups.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "et/base/limits.h"
#include "et/base/text.h"
#include "et/paths/content.h"

namespace et::chakra {
namespace {

using nlohmann::json;

// Parses JSON, dropping anything nested deeper than a group list. Bad JSON gives a discarded value.
json ParseShallow(std::string_view text) {
  return json::parse(
      text, [](int depth, json::parse_event_t, json&) { return depth <= 3; },
      /*allow_exceptions=*/false);
}

std::optional<std::vector<int>> AsRanks(const json& list) {
  const auto is_rank = [](const json& item) {
    return item.is_number_unsigned() && item < kMaxRanks;
  };
  if (!list.is_array() || !std::ranges::all_of(list, is_rank)) return std::nullopt;
  return list.get<std::vector<int>>();
}

// An error message has no subject, because the caller puts the file name in front of it.
Result<Groups> ReadGroupFile(const std::filesystem::path& file) {
  const bool may_be_one = IdentifyFile(file) == Content::kOtherJson;
  const Result<std::string> text = may_be_one ? ReadTextFile(file) : std::string();
  const json object = ParseShallow(text.ok() ? *text : "");
  if (!object.is_object()) {
    return TraceError("is not one JSON object, with no comment or comma to spare");
  }
  Groups groups;
  for (const auto& [key, list] : object.items()) {
    const std::optional<int> number = ParseInteger<int>(key);
    const std::optional<std::vector<int>> ranks = AsRanks(list);
    if (!number) return TraceError("has the key \"" + key + "\", which is no group's number");
    if (!ranks) return TraceError("does not list group " + key + "'s ranks as plain integers");
    groups[*number] = *ranks;
  }
  return groups;
}

}  // namespace

std::string GroupsJson(const Groups& groups) {
  std::string text = "{";
  for (const auto& [number, ranks] : groups) {
    text +=
        (text.size() > 1 ? ",\n\"" : "\n\"") + std::to_string(number) + "\": " + json(ranks).dump();
  }
  return text + "\n}\n";
}

Result<Groups> FindGroupsBeside(const std::filesystem::path& trace) {
  const std::string name = trace.filename().string();
  std::set<std::pair<std::ptrdiff_t, std::filesystem::path>> files;
  std::error_code ignored;
  for (const std::filesystem::path& file :
       std::filesystem::directory_iterator(trace.parent_path(), ignored)) {
    const std::string other = file.filename().string();
    if (!Contains(other, ".json") || !is_regular_file(file, ignored)) continue;
    files.emplace(name.begin() - std::ranges::mismatch(name, other).in1, file);
  }
  for (const auto& [distance, file] : files) {
    Result<Groups> groups = ReadGroupFile(file);
    if (groups.ok() && !groups->empty()) return groups;
    // Stop at a file named *group*, even if it is unusable. Later files may belong to another job.
    if (const std::string own = file.filename().string(); Contains(own, "group")) {
      return groups.ok() ? groups : TraceError(own + " " + groups.error().message);
    }
  }
  return Groups();
}

// A metadata node's input is JSON inside the text of a Python list: ['JSON'].
Groups GroupsInNodes(const File& file) {
  Groups groups;
  for (const Node& node : file.nodes) {
    if (node.input_values.size() < 4) continue;
    const json rows = ParseShallow(node.input_values.substr(2, node.input_values.size() - 4));
    if (!rows.is_array()) continue;
    for (const json& row : rows) {
      if (!row.contains("pg_name") || !row["pg_name"].is_string() || !row.contains("ranks")) {
        continue;
      }
      const std::optional<int> number = ParseInteger<int>(row["pg_name"].get<std::string>());
      const std::optional<std::vector<int>> ranks = AsRanks(row["ranks"]);
      if (number && ranks) groups[*number] = *ranks;
    }
  }
  return groups;
}

int GroupNumberOf(const Node& node) {
  const Attribute* const name = node.attributes.Find("pg_name");
  if (node.type != NodeType::kCollective || name == nullptr) return 0;
  return ParseInteger<int>(name->text).value_or(0);
}

}  // namespace et::chakra
