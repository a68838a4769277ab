#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "et/ops/data_need.h"

namespace et {

// `count` integers that meet `need`, or come as close as possible. Equal seeds give equal numbers.
// If `need` has no pattern and no bounds they are all 1, which is valid as a divisor, a length, a
// mask and most indices.
std::vector<std::int64_t> GenerateIntegers(std::int64_t count, const DataNeed& need,
                                           std::uint64_t seed);

bool IntegersSatisfy(std::span<const std::int64_t> numbers, const DataNeed& need);

}  // namespace et
