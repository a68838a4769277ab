#pragma once

#include <span>
#include <string>

#include "et/base/finding.h"
#include "et/driver/rank_result.h"

// A finished replay's figures. docs/replay.md describes them.
namespace et {

// Tables of ranks, operators and collectives. Long ones keep their slowest rows and say so.
std::string MeasurementsText(std::span<const RankResult> ranks);
std::string MeasurementsJson(std::span<const RankResult> ranks, const Findings& findings);

// Where the time before the first pass went, and the spread of the operators' times.
std::string DebugText(const RankResult& rank);
// The nodes after which the memory in use had grown most.
std::string MemoryGrowthText(const RankResult& rank);

}  // namespace et
