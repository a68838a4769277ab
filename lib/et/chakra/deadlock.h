#pragma once

#include "et/chakra/order.h"
#include "et/comm/exchanges.h"

namespace et::chakra {

// Whether ASTRA-sim, which runs one collective or send of a rank at a time, would get stuck in the
// files. `gates` has each rank's, and the ranks must agree on their calls.
std::optional<Finding> FindDeadlock(const Exchanges& job, std::span<const std::vector<Gate>> gates);

}  // namespace et::chakra
