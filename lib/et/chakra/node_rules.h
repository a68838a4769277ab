#pragma once

#include "et/chakra/file.h"

namespace et::chakra {

// Adds a finding for each reason why ASTRA-sim would reject or misread this node of `rank`.
void CheckNode(const Node& node, int rank, int world_size, const Limits& limits,
               Findings& findings);

}  // namespace et::chakra
