#ifndef ET_DRIVER_WIRE_H_
#define ET_DRIVER_WIRE_H_

#include <string>
#include <string_view>
#include <vector>

#include "et/base/result.h"
#include "et/driver/rank_result.h"
#include "et/driver/request.h"
#include "et/rules/rank_summary.h"

namespace et {

// What the processes of one run send each other. They are one build, so this is not a stored
// format and has no version. Every field of a struct travels, without being listed anywhere.

std::string Encode(const ReplayRequest& request);
std::string Encode(const std::vector<RankSummary>& summaries);
std::string Encode(const std::vector<RankResult>& results);

Result<ReplayRequest> DecodeRequest(std::string_view bytes);
Result<std::vector<RankSummary>> DecodeSummaries(std::string_view bytes);
Result<std::vector<RankResult>> DecodeResults(std::string_view bytes);

}  // namespace et

#endif  // ET_DRIVER_WIRE_H_
