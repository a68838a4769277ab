#ifndef ET_RESULTS_WIRE_H_
#define ET_RESULTS_WIRE_H_

#include <string>
#include <string_view>
#include <vector>

#include "et/base/result.h"
#include "et/results/rank_result.h"
#include "et/rules/rank_analysis.h"

// What the processes of one run send each other. They are one build, so this is not a stored
// format and has no version.
namespace et {

std::string Encode(const std::vector<RankSummary>& summaries);
std::string Encode(const std::vector<RankResult>& results);

Result<std::vector<RankSummary>> DecodeSummaries(std::string_view bytes);
Result<std::vector<RankResult>> DecodeResults(std::string_view bytes);

}  // namespace et

#endif  // ET_RESULTS_WIRE_H_
