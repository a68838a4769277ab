#pragma once

#include "et/base/finding.h"
#include "et/chakra/file.h"

namespace et::chakra {

// Whether the simulator can run the node of `rank` as its writer meant it.
void CheckNode(const Node& node, int rank, int world_size, const Limits& limits,
               Findings& findings);

}  // namespace et::chakra
