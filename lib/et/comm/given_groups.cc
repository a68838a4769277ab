#include "et/comm/given_groups.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>
#include <stdexcept>

#include "et/base/json.h"
#include "et/base/text.h"
#include "et/comm/directory.h"
#include "et/paths/content.h"

namespace et {
namespace {

// nlohmann::json's own conversion would turn 1.5, true or 2^32 + 1 into rank 1.
template <typename Integer>
Integer WholeNumber(const nlohmann::json& value) {
  const double number = value.is_number() ? value.get<double>() : 0.5;
  if (number != std::trunc(number) ||
      std::abs(number) >= static_cast<double>(std::numeric_limits<Integer>::max())) {
    throw std::invalid_argument(fmt::format(
        "{} is not a rank or node id", value.is_primitive() ? value.dump() : value.type_name()));
  }
  return value.get<Integer>();
}

const nlohmann::json& FieldAt(const nlohmann::json& object, const char* key) {
  if (!object.contains(key)) throw std::invalid_argument(fmt::format("\"{}\" is missing", key));
  return object.at(key);
}

const nlohmann::json::array_t& ListAt(const nlohmann::json& object, const char* key) {
  const nlohmann::json& list = FieldAt(object, key);
  if (!list.is_array()) throw std::invalid_argument(fmt::format("\"{}\" is no list", key));
  return list.get_ref<const nlohmann::json::array_t&>();
}

Error Malformed(const std::string& fault) {
  return UsageError(
      fault +
      R"(; expected {"ranks": [{"rank": 0, "collectives": [{"node": 38, "group": [0, 2]}]}]})");
}

Status CheckMembers(const std::vector<int>& members, int rank, int world_size) {
  if (const GroupRanks group(members); group.Has(rank) && group.FitsIn(world_size)) return Ok();
  return UsageError(fmt::format("--groups: {} cannot be a group of rank {} in a job of {}",
                                FormatList(members), rank, Counted(world_size, "rank")));
}

Status CheckGivenCalls(const GivenRank& given, const CallLog& rank) {
  if (!given.in_order.empty() && given.in_order.size() != rank.collectives.size()) {
    return UsageError(fmt::format(
        "--groups lists {} without node ids for rank {}, which replays {}",
        Counted(std::ssize(given.in_order), "collective"), rank.rank, rank.collectives.size()));
  }
  if (rank.collectives.empty()) return Ok();
  std::set<NodeId> nodes;
  for (std::size_t call = 0; call < rank.collectives.size(); ++call) {
    nodes.insert(rank.collectives.NodeOf(call));
  }
  // Node ids before or after the selected step are ignored. Those inside it must be collectives.
  bool any = given.by_node.empty();
  for (const auto& [node, members] : given.by_node) {
    any = any || nodes.contains(node);
    if (node > *nodes.begin() && node < *nodes.rbegin() && !nodes.contains(node)) {
      return UsageError(
          fmt::format("--groups: node {} of rank {} is not a collective", node, rank.rank));
    }
  }
  if (any) return Ok();
  return UsageError(
      fmt::format("--groups names none of the collectives that rank {} replays", rank.rank));
}

}  // namespace

const std::vector<int>* GivenRank::GroupOf(std::size_t call, NodeId node) const {
  if (call < in_order.size()) return &in_order[call];
  const auto found = by_node.find(node);
  return found == by_node.end() ? nullptr : &found->second;
}

Result<GivenGroups> ParseGivenGroups(std::string_view json) {
  const Result<nlohmann::json> document = ParseJson<nlohmann::json>(json);
  if (!document.ok()) return Malformed(document.error().message);
  GivenGroups given;
  try {
    for (const auto& rank : ListAt(*document, "ranks")) {
      GivenRank& calls = given[WholeNumber<int>(FieldAt(rank, "rank"))];
      for (const auto& call : ListAt(rank, "collectives")) {
        std::vector<int> members;
        for (const auto& member : ListAt(call, "group")) {
          members.push_back(WholeNumber<int>(member));
        }
        if (call.contains("node")) {
          calls.by_node[WholeNumber<NodeId>(call.at("node"))] = std::move(members);
        } else {
          calls.in_order.push_back(std::move(members));
        }
      }
      if (!calls.by_node.empty() && !calls.in_order.empty()) {
        return UsageError("give a \"node\" for all of a rank's collectives or for none");
      }
    }
  } catch (const std::invalid_argument& error) {
    return Malformed(error.what());
  }
  return given;
}

Result<GivenGroups> ReadGivenGroups(const std::filesystem::path& file) {
  const Result<std::string> text = ReadTextFile(file);
  if (!text.ok()) return text.error();
  Result<GivenGroups> given = ParseGivenGroups(*text);
  if (!given.ok()) {
    return UsageError(fmt::format("{}: {}", file.string(), given.error().message));
  }
  return given;
}

Status CheckGivenGroups(const GivenGroups& given, std::span<const CallLog> ranks, int world_size) {
  for (const auto& [rank, calls] : given) {
    std::set<std::vector<int>> groups(calls.in_order.begin(), calls.in_order.end());
    for (const auto& [node, members] : calls.by_node) groups.insert(members);
    for (const std::vector<int>& members : groups) {
      if (Status status = CheckMembers(members, rank, world_size); !status.ok()) return status;
    }
    const auto comms = std::ranges::find(ranks, rank, &CallLog::rank);
    if (comms == ranks.end()) continue;
    if (Status status = CheckGivenCalls(calls, *comms); !status.ok()) return status;
  }
  return Ok();
}

}  // namespace et
