#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <span>
#include <vector>

#include "et/ops/data_need.h"
#include "et/trace/value.h"

namespace et {

// Returns `count` integers that meet `need`, or come as close as possible. Equal seeds give equal
// numbers. If `need` has no pattern and no bounds they are all 1, which is valid as a divisor, a
// length, a mask and most indices.
std::vector<std::int64_t> GenerateIntegers(std::int64_t count, const DataNeed& need,
                                           std::uint64_t seed);

bool IntegersSatisfy(std::span<const std::int64_t> numbers, const DataNeed& need);

// What to generate. Equal recipes give equal data.
struct Recipe {
  DataNeed need;
  // Floats are scaled like weights with this fan-in, so that a matrix product keeps the scale of
  // its other factor. That keeps deep networks clear of both overflow and denormals.
  std::int64_t fan_in = 1;
  std::uint64_t seed = 0;
};

// Returns the data for `count` elements, as a byte tensor on the CPU. The block may hold fewer
// elements than `count`; Tile then repeats it.
at::Tensor GenerateBlock(std::int64_t count, at::ScalarType type, const Recipe& recipe);

// Repeats `block` over a contiguous tensor on the same device, without making the host wait.
void Tile(const at::Tensor& tensor, const at::Tensor& block);

// Runs GenerateBlock and Tile for a contiguous tensor on the CPU.
void Fill(const at::Tensor& tensor, const Recipe& recipe);

// A new tensor of the recorded shape and dtype: sparse if `recorded` is, and otherwise contiguous.
at::Tensor Generate(const RecordedTensor& recorded, const Recipe& recipe, c10::Device device);

bool Satisfies(const at::Tensor& tensor, const DataNeed& need);

}  // namespace et
