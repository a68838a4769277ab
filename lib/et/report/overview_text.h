#pragma once

#include <optional>
#include <string>

#include "et/cost/overview.h"

namespace et {

// et_trace info. A job that cannot run has no overview, and each of its ranks is shown.
std::string JobInfoText(const Job& job, const std::optional<Overview>& overview);

std::string EstimateText(const Overview& overview);

}  // namespace et
