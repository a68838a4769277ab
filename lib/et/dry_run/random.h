#pragma once

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/Tensor.h>

#include <optional>

#include "et/record/value_digests.h"

// A dry run lacks the values of large tensors. To tell whether ranks would have the same ones, it
// remembers the state of the generator that drew each tensor, through copies and updates.
namespace et::dry_run {

// A GPU's generator is a seed and an offset, as CUDA's is. DTensor and Megatron set them.
at::Generator NewGpuGenerator(c10::DeviceIndex gpu);
const at::Generator& DefaultGpuGenerator(c10::DeviceIndex gpu);

// Advances a GPU's generator as one kernel would. Returns a seed for that kernel's numbers.
std::uint64_t TakeSeed(at::Generator generator);

// While this lives, the host's default generator draws from `seed`.
class DrawsFromSeed {
 public:
  explicit DrawsFromSeed(std::uint64_t seed);
  DrawsFromSeed(const DrawsFromSeed&) = delete;
  DrawsFromSeed& operator=(const DrawsFromSeed&) = delete;
  ~DrawsFromSeed();

 private:
  at::Tensor hosts_state_;
};

std::optional<std::uint64_t> DrawOf(const at::Tensor& tensor);
// A storage has one draw, so writing a part of it, as of a flat buffer, leaves it with none.
void SetDraw(const at::Tensor& tensor, std::optional<std::uint64_t> draw);

// A ValueDigests::Reader.
std::optional<ValueHash> HashValuesOrDraw(const at::Tensor& tensor);

}  // namespace et::dry_run
