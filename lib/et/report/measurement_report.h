#pragma once

#include <span>
#include <string>

#include "et/driver/rank_result.h"

// The measurements of a finished replay, as text. docs/replay.md describes them.
namespace et {

// Tables of ranks, operators and collectives. Long ones keep their slowest rows and say so.
std::string MeasurementsText(std::span<const RankResult> ranks);

// The rank's set-up times, and percentiles of its operators' times.
std::string DebugText(const RankResult& rank);
// The nodes that increased the allocated memory most.
std::string MemoryGrowthText(const RankResult& rank);

}  // namespace et
