#pragma once

#include <span>

#include "et/comm/exchanges.h"

namespace et {

// Compares the ranks' calls in each Sequence, and adds a finding to `match` for each mismatch.
void CheckAgreement(std::span<const CallLog> ranks, std::span<const Sequence> sequences,
                    JobMatch& match);

}  // namespace et
