#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "et/ops/data_need.h"

namespace et {

// `count` integers that meet `need`, or come as close as that many can. Equal seeds give equal
// numbers. With neither pattern nor bounds they are all 1, which is valid as most indices, as a
// divisor, a length and a mask.
std::vector<std::int64_t> GenerateIntegers(std::int64_t count, const DataNeed& need,
                                           std::uint64_t seed);

bool IntegersSatisfy(std::span<const std::int64_t> numbers, const DataNeed& need);

}  // namespace et
