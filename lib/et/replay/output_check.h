#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

#include "et/backend/device.h"
#include "et/base/finding.h"
#include "et/trace/trace.h"

namespace et {

// How to fix an output so that later operators get the shape, dtype and strides that the job had.
enum class Repair : std::uint8_t {
  kKeep,
  kRestride,  // A copy with the recorded dtype and strides.
  kReplace,   // Generated data of the recorded shape.
};

// Compares output `index` of `node` with the recorded one, and adds any difference to `findings`.
Repair CheckOutput(const Node& node, std::size_t index, const RecordedTensor& recorded,
                   const at::Tensor& actual, bool runs_elsewhere, Findings& findings);

at::Tensor Restrided(const at::Tensor& actual, const RecordedTensor& recorded);

bool HasStrides(const at::Tensor& actual, const TensorLayout& layout);
bool HasShapeAndType(const at::Tensor& actual, const RecordedTensor& recorded);

}  // namespace et
