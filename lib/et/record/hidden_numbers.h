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

#include "et/ops/number_roles.h"

namespace et {

// Keeps the job's data, above all its token ids, out of the numbers that a recording holds.
// - What item() returns is left out.
// - Such an integer is written as 1 where it is later stored, compared or computed with. So is any
//   integer that is stored in a single element, or tested for equality with a tensor of integers.
// - The single rows that are taken from a long dimension are numbered in the order of their first
//   use, so views overlap as the job's did. The offsets of those views move with them.
// Any thread may call it.
class HiddenNumbers {
 public:
  struct Call {
    c10::SmallVector<std::pair<std::size_t, c10::IValue>, 2> substitutes;  // By argument.
    bool hides_result = false;
    const c10::StorageImpl* storage = nullptr;  // Views of it that the call makes move by `shift`.
    std::int64_t shift = 0;
  };

  Call Begin(const c10::FunctionSchema& schema, c10::ArrayRef<const c10::IValue> inputs,
             const Call& outer);
  void End(const Call& call, c10::ArrayRef<c10::IValue> outputs);

  bool IsPrivate(double value);
  std::int64_t ShownOffset(const c10::TensorImpl& tensor);

 private:
  using Pair = std::pair<std::int64_t, std::int64_t>;
  using Rows = std::unordered_map<std::int64_t, std::int64_t>;
  struct Views {
    c10::weak_intrusive_ptr<c10::StorageImpl> storage;  // So that no other gets its address.
    std::map<Pair, Rows> rows;                          // By the dimension's size and stride.
    std::map<Pair, std::int64_t> shifts;                // By a view's offset and elements.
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
