#pragma once

#include <cstdint>
#include <optional>

#include "et/program/program.h"

namespace et {

// Whether the node's results are new memory.
bool AllocatesOutputs(const Node& node);

// The most bytes that the temporaries inside an operator hold at once, each until its last use.
// Unlike a count of addresses, it does not depend on the job's allocator. Empty if there are few.
std::optional<std::int64_t> PeakOfTemporaries(const Program& program, NodeIndex outer);

}  // namespace et
