#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/function_schema.h>

#include <cstdint>
#include <optional>
#include <vector>

// A tensor's history is a hash of the operators and the data that led to it, back to the nearest
// collectives. Replicas with different histories were treated differently, which a dry run could
// not otherwise tell without their values. In doubt histories are equal: they leave out Python's
// numbers, and whatever went into a buffer of which only a part is read.
namespace et::dry_run {

// What one call adds to the histories.
class HistoryStep {
 public:
  // Call it before the kernel writes anything. It reads the elements of the arguments `reads`.
  // `gives_values` is true if its results will be known. `draw` is for a random kernel.
  HistoryStep(const c10::FunctionSchema& schema, c10::ArrayRef<c10::IValue> arguments,
              c10::ArrayRef<std::size_t> reads, bool gives_values, std::uint64_t draw);

  void Write(const c10::IValue& written) const;

 private:
  // These stay empty while the values can speak for themselves.
  std::optional<std::uint64_t> of_all_;
  std::vector<std::uint64_t> by_index_;  // For a foreach operator.
};

// Begins the history of the tensor's whole storage anew, at a collective that sends or fills it.
void RestartHistory(const at::Tensor& tensor, bool has_values);

}  // namespace et::dry_run
