#include "et/replay/operators.h"

#include <algorithm>
#include <tuple>
#include <type_traits>
#include <utility>

#include "et/ops/op_traits.h"

namespace et {
namespace {

using CallInputs = std::span<const at::Tensor* const>;

// One argument of an unboxed call. Fits returns false for a constant of the wrong type, so that the
// boxed call is used instead and reports the error.
template <typename Type>
struct UnboxedArgument {
  using Constant = std::remove_cvref_t<Type>;

  static bool Fits(const c10::Argument& argument, const BoundArguments& bound, std::size_t place) {
    const c10::TypeKind kind = argument.real_type()->kind();
    return std::is_same_v<Constant, at::Scalar>
               ? kind == c10::TypeKind::NumberType && bound.constants[place].isScalar()
               : kind == c10::TypeKind::IntType && bound.constants[place].isInt();
  }
  UnboxedArgument(const BoundArguments& bound, std::size_t place)
      : value(bound.constants[place].to<Constant>()) {}
  Type Get(CallInputs /*inputs*/) const { return value; }

  Constant value;
};

template <>
struct UnboxedArgument<const at::Tensor&> {
  static int InputAt(const BoundArguments& bound, std::size_t place) {
    const auto* const tensor = std::ranges::find(bound.tensors, place, &TensorArgument::position);
    return tensor != bound.tensors.end() ? tensor->inputs.front() : -1;
  }
  static bool Fits(const c10::Argument& argument, const BoundArguments& bound, std::size_t place) {
    return argument.type()->kind() == c10::TypeKind::TensorType && InputAt(bound, place) >= 0 &&
           (argument.alias_info() == nullptr || !argument.alias_info()->isWrite());
  }
  UnboxedArgument(const BoundArguments& bound, std::size_t place) : input(InputAt(bound, place)) {}
  const at::Tensor& Get(CallInputs inputs) const { return *inputs[input]; }

  int input;
};

template <typename... Types>
class UnboxedOperator : public BoundOperator {
 public:
  template <std::size_t... kPlaces>
  UnboxedOperator(const c10::OperatorHandle& handle, const BoundArguments& bound,
                  std::index_sequence<kPlaces...> /*places*/)
      : handle_(handle.typed<at::Tensor(Types...)>()),
        arguments_(UnboxedArgument<Types>(bound, kPlaces)...) {}

  static std::unique_ptr<BoundOperator> Bind(const c10::OperatorHandle& handle,
                                             const BoundArguments& bound) {
    const std::vector<c10::Argument>& arguments = handle.schema().arguments();
    const auto fits = [&]<std::size_t... kPlaces>(std::index_sequence<kPlaces...>) {
      return (... && UnboxedArgument<Types>::Fits(arguments[kPlaces], bound, kPlaces));
    };
    constexpr std::index_sequence_for<Types...> kAll;
    if (arguments.size() != sizeof...(Types) || !fits(kAll)) return nullptr;
    return std::make_unique<UnboxedOperator>(handle, bound, kAll);
  }

  void Call(CallInputs inputs, std::vector<at::Tensor>& outputs) override {
    outputs.clear();
    outputs.push_back(
        std::apply([&](const auto&... arguments) { return handle_.call(arguments.Get(inputs)...); },
                   arguments_));
  }

 private:
  c10::TypedOperatorHandle<at::Tensor(Types...)> handle_;
  std::tuple<UnboxedArgument<Types>...> arguments_;
};

}  // namespace

std::unique_ptr<BoundOperator> BindUnboxed(const c10::OperatorHandle& handle,
                                           const BoundArguments& arguments) {
  using Tensor = const at::Tensor&;
  using Scalar = const at::Scalar&;
  const c10::FunctionSchema& schema = handle.schema();
  // A schema determines the C++ signature only for ATen's operators, whose code is generated.
  if (!IsAten(schema.name()) || schema.returns().size() != 1 ||
      schema.returns().front().type()->kind() != c10::TypeKind::TensorType) {
    return nullptr;
  }
  for (const auto bind : {
           UnboxedOperator<Tensor>::Bind,
           UnboxedOperator<Tensor, Tensor>::Bind,
           UnboxedOperator<Tensor, Scalar>::Bind,
           UnboxedOperator<Tensor, Tensor, Scalar>::Bind,
           UnboxedOperator<Tensor, std::int64_t>::Bind,
           UnboxedOperator<Tensor, std::int64_t, std::int64_t>::Bind,
       }) {
    if (std::unique_ptr<BoundOperator> bound = bind(handle, arguments)) return bound;
  }
  return nullptr;
}

}  // namespace et
