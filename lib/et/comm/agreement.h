#pragma once

#include <span>

#include "et/comm/exchanges.h"

namespace et {

// Adds a finding to `match` wherever the ranks of a sequence issue calls that do not match.
void CheckAgreement(std::span<const CallLog> ranks, std::span<const Sequence> sequences,
                    JobMatch& match);

}  // namespace et
