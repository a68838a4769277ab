#include "et/replay/arguments.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ScalarOps.h>
#include <ATen/core/List.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/jit_type.h>
#include <ATen/ops/quantize_per_tensor.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/zeros.h>
#include <ATen/record_function.h>
#include <fmt/format.h>

#include <cmath>
#include <optional>
#include <unordered_map>

#include "et/base/text.h"

namespace et {
namespace {

using c10::TypeKind;
using Kind = Value::Kind;

c10::TypePtr WithoutOptional(const c10::TypePtr& type) {
  return type->kind() == TypeKind::OptionalType ? type->containedType(0) : type;
}

std::optional<c10::IValue> ToScalar(const Value& value, TypeKind kind) {
  const bool is_number = kind == TypeKind::NumberType || kind == TypeKind::AnyType;
  if (const auto flag = value.boolean();
      flag && (is_number || kind == TypeKind::BoolType || kind == TypeKind::SymBoolType)) {
    return *flag;
  }
  if (const auto integer = value.integer();
      integer && (is_number || kind == TypeKind::IntType || kind == TypeKind::SymIntType)) {
    return *integer;
  }
  if (const auto real = value.number();
      real && (is_number || kind == TypeKind::FloatType || kind == TypeKind::SymFloatType)) {
    return *real;
  }
  if (value.is(Kind::kOpaque) && value.text() == "ComplexDouble") {
    return c10::complex<double>(1, 1);  // The trace does not record a complex number's value.
  }
  if (value.is(Kind::kString) && kind != TypeKind::DeviceObjType) {
    return std::string(value.text());
  }
  return std::nullopt;
}

std::optional<c10::IValue> ToConstant(const Value& value, const c10::TypePtr& declared,
                                      const Device& device) {
  const c10::TypePtr type = WithoutOptional(declared);
  // An optional Generator becomes None, which selects the default generator that each pass seeds.
  if (type != declared && (value.is(Kind::kNone) || type->kind() == TypeKind::GeneratorType)) {
    return c10::IValue();
  }
  if (type->kind() == TypeKind::DeviceObjType && !value.text().empty()) {
    return device.Place(value.text());
  }
  if (type->kind() != TypeKind::ListType) return ToScalar(value, type->kind());
  if (!value.is(Kind::kList)) return std::nullopt;
  c10::impl::GenericList list(type->containedType(0));
  for (const Value& item : value.items()) {
    std::optional<c10::IValue> converted = ToConstant(item, type->containedType(0), device);
    if (!converted) return std::nullopt;
    list.push_back(*std::move(converted));
  }
  return list;
}

class Binder {
 public:
  Binder(const Node& node, const Translation* translation, const Device& device, Rounding rounding)
      : node_(node),
        translation_(translation),
        device_(device),
        rounding_(rounding),
        is_used_(node.inputs.size()) {
    ForEachTensor(node.inputs,
                  [&](const RecordedTensor& input) { inputs_.emplace(&input, inputs_.size()); });
  }

  Result<BoundArguments> Bind(const c10::FunctionSchema& schema) && {
    for (const c10::Argument& argument : schema.arguments()) {
      const std::optional<Value> value = ValueFor(schema, argument.name());
      if (!value && !argument.default_value()) {
        return TraceError(
            fmt::format("the trace has no value for its argument {}", argument.name()));
      }
      if (!value) {
        bound_.constants.push_back(argument.default_value().value_or(c10::IValue()));
      } else if (!Add(argument, Adjusted(argument.name(), *value))) {
        return TraceError(fmt::format("its argument {} is recorded as {}, which gives no {}",
                                      argument.name(), ToText(*value), argument.type()->str()));
      }
    }
    for (std::size_t i = 0; i < is_used_.size() && translation_ == nullptr; ++i) {
      // Reject recorded arguments that this LibTorch lacks, unless they are None, false or 0.
      const Value& value = node_.inputs[i];
      if (is_used_[i] || value.is(Kind::kNone) || value.boolean() == false ||
          value.number() == 0.0) {
        continue;
      }
      return TraceError(fmt::format("this LibTorch does not know its argument {}",
                                    node_.schema->arguments[i].name));
    }
    return std::move(bound_);
  }

 private:
  std::optional<Value> ValueFor(const c10::FunctionSchema& schema, std::string_view name) {
    std::optional<std::size_t> index = node_.schema->IndexOf(name);
    if (translation_ != nullptr) {
      if (translation_->constants.contains(name)) return translation_->constants.at(name);
      if (!index && translation_->renamed.contains(name)) {
        index = node_.schema->IndexOf(translation_->renamed.at(name));
      }
    } else if (const std::size_t position = bound_.constants.size();
               !index && position < node_.inputs.size()) {
      // The argument at this position may have been renamed between releases.
      if (!schema.argumentIndexWithName(node_.schema->arguments[position].name)) {
        index = position;
      }
    }
    if (!index) return std::nullopt;
    is_used_[*index] = true;
    return node_.inputs[*index];
  }

  Value Adjusted(std::string_view argument, const Value& value) {
    const RecordedTensor* const result = FirstResult(node_);
    if (value.is(Kind::kDouble)) {
      const double number = Unrounded(node_, argument, *value.number());
      return Value::Double(rounding_ == Rounding::kUndone ? Inexact(number) : number);
    }
    if (argument == "scale_factors" && value.is(Kind::kList)) {
      scales_.assign(value.items().begin(), value.items().end());
      for (std::size_t i = 0; i < scales_.size(); ++i) {
        if (!scales_[i].is(Kind::kDouble)) continue;
        scales_[i] =
            Value::Double(Unrounded(node_, argument, *scales_[i].number(), i, scales_.size()));
      }
      return Value::List(scales_);
    }
    if (argument == "pin_memory" && value.boolean() == true && device_.compute_device().is_cpu()) {
      return Value::Bool(false);
    }
    if (result == nullptr || !result->is_defined()) return value;
    // If the job's call copied, force a copy, as its two devices may be the same device here.
    if (argument == "copy" && HasData(*result) && !SharesInputStorage(node_, *result)) {
      return Value::Bool(true);
    }
    if (argument == "device" && value.is(Kind::kNone) && inputs_.empty() && !result->is_sparse()) {
      return Value::Text(Kind::kDevice, result->layout->device);
    }
    // The job's default dtype is not recorded, but the result's dtype is.
    if (argument == "dtype" && value.is(Kind::kNone) && inputs_.empty()) {
      return Value::Int(static_cast<std::int64_t>(result->dtype()));
    }
    return value;
  }

  int InputIndex(const Value& value) const {
    const auto found = inputs_.find(value.tensor());
    return found == inputs_.end() || !found->first->is_defined() ? -1 : found->second;
  }

  bool Add(const c10::Argument& argument, const Value& value) {
    const c10::TypePtr type = WithoutOptional(argument.type());
    const bool is_list = type->kind() == TypeKind::ListType;
    const c10::TypePtr item = is_list ? type->containedType(0) : type;
    // Wrap a Python number that was passed for a Tensor argument. A trace records it as a tensor
    // already, but a saved graph keeps the plain number.
    if (const auto number = ToScalar(value, TypeKind::NumberType);
        number && number->isScalar() && node_.is_added() && type->kind() == TypeKind::TensorType) {
      bound_.constants.emplace_back(at::native::wrapped_scalar_tensor(number->toScalar()));
      return true;
    }
    if (const std::string_view packer = InfoOf(node_).packs_with;
        !packer.empty() && type->kind() == TypeKind::ClassType) {
      bound_.constants.emplace_back();  // PackWeights fills this in.
      return true;
    }
    const bool is_none =
        type != argument.type() && (is_list ? value.is(Kind::kNone) : InputIndex(value) < 0);
    if (WithoutOptional(item)->kind() != TypeKind::TensorType || is_none) {
      std::optional<c10::IValue> constant =
          ToConstant(value.is(Kind::kTensor) && InputIndex(value) < 0 ? Value() : value,
                     argument.type(), device_);
      if (!constant) return false;
      bound_.constants.push_back(*std::move(constant));
      return true;
    }
    TensorArgument& slot = bound_.tensors.emplace_back(bound_.constants.size());
    bound_.constants.emplace_back();
    if (!is_list) {
      slot.inputs = {InputIndex(value)};
      return value.is(Kind::kTensor) || value.is(Kind::kNone);
    }
    slot.form = item->kind() == TypeKind::OptionalType ? TensorArgument::Form::kOptionalList
                                                       : TensorArgument::Form::kList;
    for (const Value& element : value.items()) slot.inputs.push_back(InputIndex(element));
    return value.is(Kind::kList);
  }

  const Node& node_;
  const Translation* translation_;
  const Device& device_;
  Rounding rounding_;
  std::unordered_map<const RecordedTensor*, int> inputs_;  // The index of each input tensor.
  std::vector<bool> is_used_;
  std::vector<Value> scales_;  // Owns the items of an adjusted scale_factors list.
  BoundArguments bound_;
};

}  // namespace

Result<BoundArguments> BindArguments(const Node& node, const c10::FunctionSchema& schema,
                                     const Translation* translation, const Device& device,
                                     Rounding rounding) {
  if (node.inputs.size() != node.schema->arguments.size()) {
    return TraceError("its inputs do not fit its schema");
  }
  return Binder(node, translation, device, rounding).Bind(schema);
}

Status PackWeights(const Node& node, BoundArguments& arguments) {
  const RecordedTensor* const input =
      node.inputs.empty() ? nullptr : TensorOfRank(node.inputs[0], 1);
  const RecordedTensor* const result = FirstResult(node);
  if (input == nullptr || result == nullptr || result->shape().empty() ||
      arguments.constants.size() < 2) {
    return TraceError("the shape of its weights is not recorded");
  }
  try {
    const at::DisableRecordFunctionGuard not_part_of_the_trace;
    const std::int64_t rows = result->shape().back();
    const std::int64_t columns = input->shape().back();
    const double deviation = 1 / std::sqrt(static_cast<double>(columns) + 1);
    at::Tensor weight =
        at::randn({rows, columns}, at::detail::createCPUGenerator(0)).mul_(deviation);
    const std::string packer(InfoOf(node).packs_with);
    if (!packer.ends_with("_fp16")) {
      weight = at::quantize_per_tensor(weight, deviation / 32, 0, at::kQInt8);
    }
    std::vector<c10::IValue> stack = {weight, at::zeros({rows})};
    c10::Dispatcher::singleton().findSchemaOrThrow(packer.c_str(), "").callBoxed(stack);
    arguments.constants[1] = stack.front();
    return Ok();
  } catch (const std::exception& error) {
    return TraceError("its weights cannot be packed: " + std::string(FirstLine(error.what())));
  }
}

}  // namespace et
