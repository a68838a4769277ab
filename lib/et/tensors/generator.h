#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

#include "et/ops/data_need.h"
#include "et/trace/value.h"

namespace et {

// What to generate. Equal recipes give equal data.
struct Recipe {
  DataNeed need;
  // Floats are scaled like weights with this fan-in, so that a matrix product keeps the scale of
  // its other factor. That keeps deep networks clear of both overflow and denormals.
  std::int64_t fan_in = 1;
  std::uint64_t seed = 0;
};

// The data for `count` elements, as a byte tensor on the CPU. It may be one period of data that
// repeats.
at::Tensor GenerateBlock(std::int64_t count, at::ScalarType type, const Recipe& recipe);

// Repeats `block` over a contiguous tensor on the same device, without making the host wait.
void Tile(const at::Tensor& tensor, const at::Tensor& block);

// Runs GenerateBlock and Tile for a contiguous tensor on the CPU.
void Fill(const at::Tensor& tensor, const Recipe& recipe);

// A new tensor of the recorded shape and dtype: sparse if `recorded` is, and otherwise contiguous.
at::Tensor Generate(const RecordedTensor& recorded, const Recipe& recipe, c10::Device device);

bool Satisfies(const at::Tensor& tensor, const DataNeed& need);

}  // namespace et
