#pragma once

#include <optional>
#include <span>
#include <string>

#include "et/base/finding.h"
#include "et/driver/rank_result.h"
#include "et/program/program.h"
#include "et/trace/trace.h"

// Checks that compare runs of one rank. The caller adds the rank to their findings.
namespace et {

// REPLAY-012: `combined` must run the nodes of the other two modes, each once, in the same order.
Findings CompareModes(const RankResult& compute, const RankResult& comm,
                      const RankResult& combined);

// REPLAY-013: the operators' checksums must agree with and without storage recycling, within the
// rounding that another order of addition causes.
Findings CompareRecycling(const RankResult& recycled, const RankResult& kept);

// Where two runs of one request first differ in any bit of a checksum.
std::optional<std::string> FindUnrepeatable(std::span<const RankResult> first,
                                            std::span<const RankResult> second);

// Each operator that ran as recorded must be in the replay's own `recording`, with the same shapes
// and dtypes. Its inner calls must also do as much work as in the job, because an operator may
// return early on a generated value.
RecordingComparison CompareRecording(const Program& job, const RankEvidence& replay,
                                     const Trace& recording);

}  // namespace et
