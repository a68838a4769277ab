#ifndef ET_TENSORS_GENERATOR_H_
#define ET_TENSORS_GENERATOR_H_

#include <ATen/core/Tensor.h>

#include <cstdint>

#include "et/plan/data_need.h"
#include "et/trace/value.h"

namespace et {

// What to generate. Equal recipes give equal data.
struct Recipe {
  DataNeed need;
  // Floats are scaled so that summing this many of their products keeps the scale of the other
  // factor. That keeps deep networks clear of both overflow and denormals.
  std::int64_t fan_in = 1;
  std::uint64_t seed = 0;
};

// Fills a contiguous tensor on the CPU.
void Fill(const at::Tensor& tensor, const Recipe& recipe);

// A new contiguous tensor of the recorded shape and dtype, sparse if that was.
at::Tensor Generate(const RecordedTensor& like, const Recipe& recipe, c10::Device device);

bool Satisfies(const at::Tensor& tensor, const DataNeed& need);

}  // namespace et

#endif  // ET_TENSORS_GENERATOR_H_
