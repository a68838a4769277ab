#include "et/record/c10d_arguments.h"

#include <torch/csrc/distributed/c10d/Types.hpp>

#include "et/record/tensor_access.h"

namespace et {

const c10::IValue* C10dArguments::Find(std::string_view name) const {
  const std::optional<int> index = schema_.argumentIndexWithName(name);
  return index ? &values_[*index] : nullptr;
}

std::vector<at::Tensor> C10dArguments::Tensors(std::string_view name) const {
  std::vector<at::Tensor> tensors;
  if (const c10::IValue* const value = Find(name)) {
    ForEachTensorIn(*value, [&](const at::Tensor& tensor) {
      if (tensor.defined()) tensors.push_back(tensor);
    });
  }
  return tensors;
}

std::optional<int> C10dArguments::Integer(std::string_view name) const {
  const c10::IValue* const value = Find(name);
  return value != nullptr ? std::optional(static_cast<int>(value->toInt())) : std::nullopt;
}

std::optional<Reduction> C10dArguments::FindReduction() const {
  const c10::IValue* const value = Find("reduce_op");
  if (value == nullptr) return std::nullopt;
  switch (value->toCustomClass<c10d::ReduceOp>()->op_) {
    case c10d::ReduceOp::AVG:
      return Reduction::kAvg;
    case c10d::ReduceOp::PRODUCT:
      return Reduction::kProduct;
    case c10d::ReduceOp::MIN:
      return Reduction::kMin;
    case c10d::ReduceOp::MAX:
      return Reduction::kMax;
    case c10d::ReduceOp::BAND:
      return Reduction::kBitAnd;
    case c10d::ReduceOp::BOR:
      return Reduction::kBitOr;
    case c10d::ReduceOp::BXOR:
      return Reduction::kBitXor;
    default:
      return Reduction::kSum;  // PREMUL_SUM too.
  }
}

}  // namespace et
