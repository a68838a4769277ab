#pragma once

#include <ATen/core/Tensor.h>

#include <span>
#include <vector>

#include "et/driver/rank_result.h"

namespace et {

// Returns up to `count` evenly spaced elements, including the first and last. Complex elements give
// their real part. Empty if the tensor's elements cannot be read as numbers.
std::vector<double> SampleElements(const at::Tensor& tensor, int count);

// One digest for all of `pieces`, which must be contiguous.
Digest DigestOf(std::span<const at::Tensor> pieces, bool with_samples);

}  // namespace et
