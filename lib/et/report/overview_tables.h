#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "et/cost/overview.h"

namespace et {

// The parts of an overview, worded once for the terminal and the page. Nothing is escaped.

struct Grid {
  std::vector<std::string> heads;
  std::vector<std::vector<std::string>> rows;
  std::size_t left_out = 0;
};

Grid RankTimesTable(const Overview& overview);
Grid GroupsTable(const Overview& overview);

std::string EstimateSentence(const Overview& overview);
std::string RecordedSentence(const RecordedStep& recorded);
std::string StoodInSentence(const Counts& stood_in);
// "aten::mm 41%, aten::gelu 12%".
std::string SharesSentence(std::span<const CostShare> shares, double total_us, std::size_t most);
std::string JobPeakSentence(const LikeRanks& ranks);
std::string HoldersSentence(const MemoryHolders& memory);
std::string ReplayPeakSentence(const Cost& cost);

inline constexpr std::string_view kEstimateCaveat =
    "This is a first-order model: it leaves out congestion, topology and the job's own Python.";

}  // namespace et
