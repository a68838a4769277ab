#include "et/record/named_arguments.h"

#include <torch/csrc/distributed/c10d/Types.hpp>

#include "et/record/tensor_access.h"

namespace et {

c10::IValue NamedArguments::Get(std::string_view name) const {
  const std::optional<int> index = schema_.argumentIndexWithName(name);
  return index ? values_[*index] : c10::IValue();
}

std::vector<at::Tensor> NamedArguments::Tensors(std::string_view name) const {
  const c10::IValue value = Get(name);
  return DefinedTensorsIn(value);
}

std::optional<int> NamedArguments::Integer(std::string_view name) const {
  const c10::IValue value = Get(name);
  return value.isNone() ? std::nullopt : std::optional(static_cast<int>(value.toInt()));
}

std::optional<Reduction> NamedArguments::FindReduction() const {
  const c10::IValue value = Get("reduce_op");
  if (value.isNone()) return std::nullopt;
  switch (value.toCustomClass<c10d::ReduceOp>()->op_) {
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
      return Reduction::kSum;  // PREMUL_SUM also counts as a sum.
  }
}

}  // namespace et
