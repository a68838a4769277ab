#pragma once

#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>

#include <optional>
#include <string_view>
#include <vector>

#include "et/comm/collective.h"

namespace et {

// Looks up the arguments of one operator call by name, because their positions differ between
// operators and between PyTorch versions. The schema and the values must outlive this object.
class NamedArguments {
 public:
  NamedArguments(const c10::FunctionSchema& schema, c10::ArrayRef<c10::IValue> values)
      : schema_(schema), values_(values) {}

  // These getters return None or an empty result if the operator has no such argument.
  c10::IValue Get(std::string_view name) const;
  std::vector<at::Tensor> Tensors(std::string_view name) const;
  std::optional<int> Integer(std::string_view name) const;
  std::optional<Reduction> FindReduction() const;

 private:
  const c10::FunctionSchema& schema_;
  c10::ArrayRef<c10::IValue> values_;
};

}  // namespace et
