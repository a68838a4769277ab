#pragma once

#include <cstddef>
#include <functional>

namespace et {

// The number of cores that this process may run on.
int UsableCores();

// Calls `body` once with each index below `count`, on all cores, and returns when all are done.
void ParallelFor(std::size_t count, const std::function<void(std::size_t)>& body);

}  // namespace et
