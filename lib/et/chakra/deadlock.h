#pragma once

#include "et/chakra/order.h"
#include "et/comm/exchanges.h"

namespace et::chakra {

// Finds where ASTRA-sim would deadlock, given that it runs one collective or send of a rank at a
// time. `gates` has the gates of each rank. The ranks must agree on their calls.
std::optional<Finding> FindDeadlock(const Exchanges& job, std::span<const std::vector<Gate>> gates);

}  // namespace et::chakra
