#ifndef ET_BASE_PARALLEL_H_
#define ET_BASE_PARALLEL_H_

#include <cstddef>
#include <functional>

namespace et {

// The cores that this process may run on.
int UsableCores();

// Calls `body` once with each index below `count`, on all cores, and returns when all are done.
void ParallelFor(std::size_t count, const std::function<void(std::size_t)>& body);

}  // namespace et

#endif  // ET_BASE_PARALLEL_H_
