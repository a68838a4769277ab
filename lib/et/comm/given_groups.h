#pragma once

#include <filesystem>
#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "et/base/result.h"
#include "et/comm/call_log.h"

namespace et {

// The groups that --groups gives for one rank's calls.
struct GivenRank {
  std::map<NodeId, std::vector<int>> by_node;
  std::vector<std::vector<int>> in_order;  // One group per call, if the entries have no node ids.

  // Returns null if --groups gave no group for this call.
  const std::vector<int>* GroupOf(std::size_t call, NodeId node) const;
};

using GivenGroups = std::map<int, GivenRank>;

// Reads the format that `et_trace comms --json` writes. Only "rank", "group" and "node" are used.
Result<GivenGroups> ParseGivenGroups(std::string_view json);
Result<GivenGroups> ReadGivenGroups(const std::filesystem::path& file);

// Fails if `given` does not fit the job. `ranks` may be only some of the job's ranks.
Status CheckGivenGroups(const GivenGroups& given, std::span<const CallLog> ranks, int world_size);

}  // namespace et
