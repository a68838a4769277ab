#include "et/calls/call_records.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "et/base/limits.h"
#include "et/base/text.h"
#include "et/ops/labels.h"
#include "et/trace/json_tape.h"

namespace et {
namespace {

using Json = JsonToken::Kind;

int Clamped(std::int64_t number) {
  return static_cast<int>(std::clamp<std::int64_t>(number, -1, kMaxRanks));
}

std::vector<int> ReadMembers(const JsonToken& ranks) {
  std::vector<int> members;
  for (const JsonToken* item = ranks.first_child(); item != ranks.next(); item = item->next()) {
    // In the oldest tables, `ranks` is an object that maps global ranks to ranks in the group.
    members.push_back(ranks.is(Json::kObject) ? ParseInteger<int>((item++)->text).value_or(-1)
                                              : Clamped(item->integer));
  }
  return members;
}

DeclaredGroup ReadRow(const JsonToken& row) {
  DeclaredGroup group;
  for (const std::string_view key : {"pg_id", "uid", "pg_name"}) {
    if (const JsonToken* name = row.Find(key)) {
      group.name = name->is(Json::kInt) ? std::to_string(name->integer) : std::string(name->text);
    }
  }
  for (const std::string_view key : {"pg_id", "backend_id"}) {
    if (const JsonToken* address = row.Find(key)) group.address = address->integer;
  }
  if (const JsonToken* ranks = row.Find("ranks")) group.members = ReadMembers(*ranks);
  if (const JsonToken* size = row.Find("group_size")) group.size = Clamped(size->integer);
  if (const JsonToken* description = row.Find("pg_desc")) group.description = description->text;
  if (const JsonToken* backends = row.Find("backend_config")) {
    group.uses_gloo = Contains(backends->text, "cpu:gloo");
  }
  return group;
}

// Parses row by row, so that a truncated table still yields its complete rows.
bool ReadTable(const std::string& table, std::vector<DeclaredGroup>& groups) {
  JsonTape tape;
  std::string_view rest = table;
  if (!rest.starts_with('[')) return false;
  for (auto row = rest.find('{'); row != std::string_view::npos; row = rest.find('{')) {
    if (tape.Parse(rest.substr(row)) != JsonTape::Outcome::kParsed) return false;
    groups.push_back(ReadRow(tape.root()));
    rest.remove_prefix(row + tape.consumed());
  }
  return Contains(rest, "]");
}

}  // namespace

std::vector<DeclaredGroup> ReadGroupTables(NodeSpan nodes, Findings& findings) {
  std::vector<DeclaredGroup> groups;
  for (const Node& node : nodes) {
    if (node.name != kGroupTableLabel || node.inputs.empty()) continue;
    const std::size_t before = groups.size();
    if (!ReadTable(std::string(node.inputs.front().text()), groups)) {
      findings.Add(Rule::kUnreadableGroupTable, node.id,
                   fmt::format("the process group table is cut off or not JSON; {} could be read",
                               Counted(static_cast<std::int64_t>(groups.size() - before), "row")));
    }
  }
  std::set<std::pair<std::string, std::vector<int>>> seen;
  std::erase_if(groups, [&](const DeclaredGroup& group) {
    return !seen.emplace(group.name, group.members).second;
  });
  return groups;
}

}  // namespace et
