#pragma once

#include <span>

#include "et/comm/exchanges.h"
#include "et/comm/job_match.h"

namespace et {

// Adds to the findings of `match` each point in each sequence at which its ranks disagree.
void CheckAgreement(std::span<const CallLog> ranks, std::span<const Sequence> sequences,
                    JobMatch& match);

}  // namespace et
