#pragma once

#include <ATen/core/Tensor.h>

#include <span>
#include <vector>

#include "et/driver/rank_result.h"

namespace et {

// `count` elements spread over the tensor, the first and last among them; the real parts of
// complex ones. Empty for a tensor whose elements cannot be read as numbers.
std::vector<double> SampleElements(const at::Tensor& tensor, int count);

// Of contiguous tensors taken as one.
Digest DigestOf(std::span<const at::Tensor> pieces, bool with_samples);

}  // namespace et
