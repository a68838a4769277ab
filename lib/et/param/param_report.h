#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "et/driver/rank_result.h"
#include "et/trace/trace.h"

// The lines and files that scripts written for PARAM read. Their wording and columns are a
// contract.
namespace et {

std::string_view ParamName(CollectiveKind kind);
// Those meant by one of PARAM's names or ours, in any case and with or without underscores.
std::vector<CollectiveKind> KindsNamed(std::string_view name);

// The lines that end et_replay's output.
std::string ParamReplayText(std::span<const RankResult> ranks);

// comm_replay's output. Like PARAM's, it is of one rank.
std::string HelloText(std::span<const RankResult> ranks);
std::string MessageSizesText(std::span<const Collective> calls);
std::string CommPerformanceText(const RankResult& rank, int calls_in_batch);

std::string ReplayedCommsJson(const RankResult& rank);  // replayedCommsPerf.rank-N.json
std::string SummaryReportText(
    std::span<const RankResult> ranks);  // profiler_trace_summary_report.txt

// validate_trace's first line.
std::string ParamCountsText(const Trace& trace);

}  // namespace et
