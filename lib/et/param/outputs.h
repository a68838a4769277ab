#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "et/driver/job_result.h"
#include "et/param/command.h"

namespace et {

// Creates the output folders and checks the output paths, so that a bad one fails before the
// replay.
Status PrepareOutputs(const ReplayCommand& command);

// The measurements of a finished replay, ending in the lines that PARAM's scripts read.
std::string FiguresText(const ReplayCommand& command, const std::vector<RankResult>& ranks);

Status WriteOutputs(const ReplayCommand& command, const std::vector<RankResult>& ranks,
                    const Findings& findings);

inline constexpr std::string_view kReplaySucceeded = "Replay finished successfully.\n";
inline constexpr std::string_view kReplayFailed = "Replay failed.\n";
inline constexpr std::string_view kResultsAreAsSaved =
    "[Data accuracy] every result matches the one saved\n";

}  // namespace et
