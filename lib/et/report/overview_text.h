#ifndef ET_REPORT_OVERVIEW_TEXT_H_
#define ET_REPORT_OVERVIEW_TEXT_H_

#include <optional>
#include <string>

#include "et/cost/overview.h"

namespace et {

// et_trace info. A job that cannot run has no overview, and each of its ranks is shown.
std::string JobInfoText(const JobAnalysis& job, const std::optional<Overview>& overview);

std::string EstimateText(const Overview& overview);

}  // namespace et

#endif  // ET_REPORT_OVERVIEW_TEXT_H_
