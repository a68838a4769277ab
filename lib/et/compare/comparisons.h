#pragma once

#include <optional>
#include <span>
#include <string>

#include "et/base/finding.h"
#include "et/driver/rank_result.h"
#include "et/program/program.h"
#include "et/trace/trace.h"

// Checks that compare two or more runs of one rank. The caller sets the rank in the findings.
namespace et {

// Reports REPLAY-012 unless `combined` ran the nodes of `compute` and `comm`, each once, in order.
Findings CompareModes(const RankResult& compute, const RankResult& comm,
                      const RankResult& combined);

// Reports REPLAY-013 unless the operators' checksums agree with and without storage recycling. They
// may differ by the rounding that another order of addition causes.
Findings CompareRecycling(const RankResult& recycled, const RankResult& kept);

// Names the first node whose checksum is not exactly equal in two runs of the same request, if any.
std::optional<std::string> FindUnrepeatable(std::span<const RankResult> first,
                                            std::span<const RankResult> second);

// Checks `recording`, the replay's own trace, against the job. Each operator that ran unchanged
// must appear with the same shapes and dtypes. The operators that it calls must also do as much
// work as in the job, because an operator may return early on a generated value.
RecordingComparison CompareRecording(const Program& job, const RankEvidence& replay,
                                     const Trace& recording);

}  // namespace et
