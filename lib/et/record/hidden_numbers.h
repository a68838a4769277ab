#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/function_schema.h>

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "et/ops/privacy.h"

namespace et {

// Keeps the job's data, above all its token ids, out of the numbers in a recording.
// - The result of item() is left out, and an integer result above 1 becomes private.
// - An integer also becomes private if it fills a one-element integer tensor, or is tested for
//   equality with an integer tensor.
// - A private number is written as 1 wherever it is stored, compared or computed with.
// - Single rows taken from a long dimension are renumbered in order of first use, so that views
//   overlap as they did in the job. The storage offsets of those views shift to match.
// Thread-safe.
class HiddenNumbers {
 public:
  struct Call {
    // Pairs of an argument's position and the value to write to the trace in its place.
    c10::SmallVector<std::pair<std::size_t, c10::IValue>, 2> substitutes;
    bool hides_result = false;
    // If the call returns a view of `storage`, the trace gets the view's offset minus `shift`.
    const c10::StorageImpl* storage = nullptr;
    std::int64_t shift = 0;
  };

  // `outer` is the result of Begin for the enclosing operator.
  Call Begin(const c10::FunctionSchema& schema, c10::ArrayRef<const c10::IValue> inputs,
             const Call& outer);
  void End(const Call& call, c10::ArrayRef<c10::IValue> outputs);

  bool IsPrivate(double value);
  // Returns the storage offset to write to the trace, which differs if rows were renumbered.
  std::int64_t ShownOffset(const c10::TensorImpl& tensor);

 private:
  using Pair = std::pair<std::int64_t, std::int64_t>;
  using Rows = std::unordered_map<std::int64_t, std::int64_t>;  // Real index to written index.
  struct Views {
    c10::weak_intrusive_ptr<c10::StorageImpl> storage;  // Keeps its address from being reused.
    std::map<Pair, Rows> rows;                          // By the dimension's size and stride.
    std::map<Pair, std::int64_t> shifts;                // By a view's offset and numel.
  };

  std::int64_t ShiftOf(const c10::TensorImpl& tensor) const;
  std::optional<std::int64_t> RenumberRow(const at::Tensor& tensor, std::int64_t dimension,
                                          std::int64_t index, Call& call);
  bool HideRow(NumberRole role, c10::ArrayRef<const c10::IValue> inputs, Call& call);
  void HideValue(const c10::FunctionSchema& schema, c10::ArrayRef<const c10::IValue> inputs,
                 Call& call);

  std::mutex lock_;
  std::unordered_set<double> private_;
  std::unordered_map<const c10::StorageImpl*, Views> views_;
};

}  // namespace et
