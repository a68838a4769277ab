#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "et/driver/job_result.h"
#include "et/driver/rank_result.h"
#include "et/param/command.h"
#include "et/trace/trace.h"

// Output that scripts written for PARAM parse. Do not change its wording or columns.
namespace et {

// Looks up collectives by PARAM's name or ours, ignoring case and underscores.
std::vector<CollectiveKind> KindsNamed(std::string_view name);

// The lines that end et_replay's output.
std::string ParamReplayText(std::span<const RankResult> ranks);

// These three form comm_replay's output. As in PARAM, the statistics cover a single rank.
std::string HelloText(std::span<const RankResult> ranks);
std::string MessageSizesText(std::span<const Collective> calls);
std::string CommPerformanceText(const RankResult& rank, int calls_in_batch);

// The contents of replayedCommsPerf.rank-N.json and of profiler_trace_summary_report.txt.
std::string ReplayedCommsJson(const RankResult& rank);
std::string SummaryReportText(std::span<const RankResult> ranks);

// validate_trace's first line.
std::string ParamCountsText(const Trace& trace);

// Creates the output folders and checks the output paths, so a bad path fails before the replay.
Status PrepareOutputs(const ReplayCommand& command);

// Formats the measurements of a finished replay, ending with the lines that PARAM's scripts parse.
std::string FiguresText(const ReplayCommand& command, const std::vector<RankResult>& ranks);

Status WriteOutputs(const ReplayCommand& command, const std::vector<RankResult>& ranks,
                    const Findings& findings);

inline constexpr std::string_view kReplaySucceeded = "Replay finished successfully.\n";
inline constexpr std::string_view kReplayFailed = "Replay failed.\n";
inline constexpr std::string_view kResultsAreAsSaved =
    "[Data accuracy] every result matches the one saved\n";

}  // namespace et
