#pragma once

#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>

#include <optional>
#include <string_view>
#include <vector>

#include "et/comm/collective.h"

namespace et {

// Those of one c10d:: call. They are found by name, since their places differ between versions.
class C10dArguments {
 public:
  C10dArguments(const c10::FunctionSchema& schema, c10::ArrayRef<c10::IValue> values)
      : schema_(schema), values_(values) {}

  // Each is empty if the operator has no such argument.
  const c10::IValue* Find(std::string_view name) const;
  std::vector<at::Tensor> Tensors(std::string_view name) const;
  std::optional<int> Integer(std::string_view name) const;
  std::optional<Reduction> FindReduction() const;

 private:
  const c10::FunctionSchema& schema_;
  c10::ArrayRef<c10::IValue> values_;
};

}  // namespace et
