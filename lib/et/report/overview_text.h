#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "et/cost/overview.h"

namespace et {

// Returns the output of `et_trace info`. If there is no overview, as when the job cannot run, it
// lists every rank instead of grouping similar ones.
std::string JobInfoText(const Job& job, const std::optional<Overview>& overview);

// Returns the output of `et_trace estimate`.
std::string EstimatesText(std::span<const NamedOverview> jobs);  // One row for each job.
std::string EstimateText(const Overview& overview);

// The tables and sentences below are shared with the HTML report. Their text is not escaped.

struct Grid {
  std::vector<std::string> heads;
  std::vector<std::vector<std::string>> rows;
  std::size_t left_out = 0;  // The number of rows that did not fit.
};

Grid GroupsTable(const Overview& overview, bool has_times = true);

std::string EstimateSentence(const Overview& overview);
std::string StoodInSentence(const Counts& stood_in);
// Lists up to `most` shares of the total time, as in "41% in aten::mm, 12% in aten::gelu".
std::string SharesSentence(std::span<const CostShare> shares, double total_us, std::size_t most);
std::string JobPeakSentence(const LikeRanks& ranks);

inline constexpr std::string_view kEstimateCaveat =
    "This estimate is rough: it leaves out congestion, topology and the job's own Python.";

}  // namespace et
