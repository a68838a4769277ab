#pragma once

#include <filesystem>
#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "et/base/result.h"
#include "et/comm/call_log.h"

namespace et {

// The groups that a user states for one rank's calls.
struct GivenRank {
  std::map<NodeId, std::vector<int>> by_node;
  std::vector<std::vector<int>> in_order;  // Where the entries name no nodes: one for each call.

  // Null where the user says nothing.
  const std::vector<int>* GroupOf(std::size_t call, NodeId node) const;
};

using GivenGroups = std::map<int, GivenRank>;

// Reads the form that `et_trace comms --json` writes. Only "rank", "group" and "node" count.
Result<GivenGroups> ParseGivenGroups(std::string_view json);
Result<GivenGroups> ReadGivenGroups(const std::filesystem::path& file);

// Fails if `given` was written for another job than the one of which `ranks` are part.
Status CheckGivenGroups(const GivenGroups& given, std::span<const CallLog> ranks, int world_size);

}  // namespace et
