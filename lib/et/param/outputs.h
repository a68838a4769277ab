#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "et/driver/job_result.h"
#include "et/param/command.h"

namespace et {

// Makes the output folders, so that one that cannot be written is found before the replay.
Status PrepareOutputs(const ReplayCommand& command);

// The figures of a finished replay, ending in the lines that PARAM's scripts read.
std::string FiguresText(const ReplayCommand& command, const std::vector<RankResult>& ranks);

Status WriteOutputs(const ReplayCommand& command, const std::vector<RankResult>& ranks,
                    const Findings& findings);

inline constexpr std::string_view kReplaySucceeded = "Replay finished successfully.\n";
inline constexpr std::string_view kReplayFailed = "Replay failed.\n";
inline constexpr std::string_view kResultsAreAsSaved =
    "[Data accuracy] every result matches the one saved\n";

}  // namespace et
