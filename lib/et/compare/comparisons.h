#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "et/base/finding.h"
#include "et/driver/rank_result.h"
#include "et/program/program.h"
#include "et/trace/trace.h"

// Checks between runs of one rank. Their findings have no rank yet.
namespace et {

// REPLAY-012: `combined` ran what the other two did, each node once, in the same order.
Findings CompareModes(const RankResult& compute, const RankResult& comm,
                      const RankResult& combined);

// REPLAY-013: the operators' checksums agree, but for what threads adding in another order change.
Findings CompareRecycling(const RankResult& recycled, const RankResult& kept);

// Where two runs of one request first differ in any bit of a checksum.
std::optional<std::string> FindUnrepeatable(std::span<const RankResult> first,
                                            std::span<const RankResult> second);

// Each operator that ran as recorded must be in the replay's own `recording`, with the same shapes
// and dtypes. Its inner calls must do as much as in the job too, since an operator may return
// early on a generated value.
RecordingComparison CompareRecording(const Program& job, const RankEvidence& replay,
                                     const Trace& recording);

}  // namespace et
