#include "et/ops/op_traits.h"

#include <algorithm>
#include <cmath>

#include "et/base/text.h"
#include "et/ops/added_ops.h"

namespace et {

bool IsBuiltIn(const Node& node) {
  return IsAten(node.name) || node.name.starts_with("prims::") || HoldsGraph(node) ||
         node.name == "fsdp::chunk_cat_mixed_dtype" || !InfoOf(node).packs_with.empty();
}

bool IsNamedForSparse(const Node& node) {
  return Contains(node.name, "sparse") || Contains(node.name, "coalesce");
}

bool IsLayer(std::string_view name) {
  const OpInfo& info = FindOp(name);
  return info.is_layer || info.multiply_adds != nullptr;
}

bool OnlyInitialises(const Node& node) {
  const OpInfo& info = InfoOf(node);
  return info.only_allocates || info.fills_with_constant;
}

bool SharesInputStorage(const Node& node, const RecordedTensor& tensor) {
  return node.HasInputIn(tensor.storage,
                         tensor.storage == 0 ? std::optional(tensor.id) : std::nullopt);
}

bool OnlyViews(const Node& node) {
  if (node.schema == nullptr || !IsAten(node.name)) return false;
  if (std::ranges::any_of(node.schema->arguments, &Parameter::is_written)) {
    return InfoOf(node).only_changes_metadata;
  }
  // Compare storages, not schemas: reshape() and to() may copy, and _unsafe_view hides its alias.
  const auto is_new = [&](const RecordedTensor& output) {
    return !SharesInputStorage(node, output);
  };
  return !AnyTensor(node.outputs, is_new) && CountTensors(node.outputs) > 0;
}

bool ComputesBySchema(const Node& node) {
  const OpInfo& info = InfoOf(node);
  if (OnlyInitialises(node) || info.only_changes_metadata || info.hides_alias) return false;
  const auto is_new = [](const Parameter& result) {
    return result.base_type == "Tensor" && !result.is_alias;
  };
  return std::ranges::any_of(node.schema->returns, is_new) ||
         std::ranges::any_of(node.schema->arguments, &Parameter::is_written);
}

bool IsUnsafe(const Node& node) {
  const std::string_view name = node.schema->name;  // A replay dispatches by the schema's name.
  return FindOp(name).is_unsafe ||
         IsOneOf(name.substr(0, name.find("::")), {"prim", "debugprims", "profiler", "symm_mem"});
}

bool HasDataDependentShape(const Node& node) {
  return Holds(InfoOf(node).has_data_dependent_shape, node) || !IsBuiltIn(node) ||
         AnyTensor(node.inputs, &RecordedTensor::is_sparse);
}

std::optional<std::size_t> FindHalfFactors(const Node& node) {
  const std::optional<std::size_t> first = FindOp(node.schema->name).first_factor;
  if (!first) return std::nullopt;
  const TensorList inputs = TensorsOf(node.inputs);
  const auto is_half_matrix = [](const RecordedTensor* factor) {
    return IsFloat(factor->dtype()) && factor->layout->item_size == 2 &&
           factor->shape().size() >= 2 && !factor->is_on_host();
  };
  const bool are_half = inputs.size() >= *first + 2 && is_half_matrix(inputs[*first]) &&
                        is_half_matrix(inputs[*first + 1]);
  return are_half ? first : std::nullopt;
}

SmallVector<Access> AccessesOf(const Node& node) {
  const OpInfo& info = InfoOf(node);
  const bool touches_nothing = OnlyViews(node) || info.reads_only_shapes;
  SmallVector<Access> accesses;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    Access access = touches_nothing ? Access::kNone : Access::kRead;
    if (!touches_nothing && node.schema != nullptr && i < node.schema->arguments.size()) {
      const Parameter& parameter = node.schema->arguments[i];
      if (parameter.is_written) {
        access = parameter.is_out() || info.overwrites_self ? Access::kOverwrite : Access::kUpdate;
      } else if (parameter.name.starts_with("running_")) {
        access = Access::kUpdate;  // Batch norm writes running stats, despite its schema.
      }
    }
    ForEachTensor(node.inputs.subspan(i, 1),
                  [&](const RecordedTensor&) { accesses.push_back(access); });
  }
  return accesses;
}

double NudgedBetween(double recorded, double a, double b) {
  constexpr double kRounding = 2e-6;  // Covers rounding in both `recorded` and the bounds.
  const double low = std::min(a, b);
  const double high = std::max(a, b);
  const double margin = std::min((high - low) / 4, kRounding / 100);
  const double nudged = std::clamp(recorded, low + margin, high - margin);
  return std::abs(nudged - recorded) <= kRounding ? nudged : recorded;
}

double Unrounded(const Node& node, std::string_view argument, double recorded, std::size_t item,
                 std::size_t items) {
  if (node.has_exact_numbers) return recorded;
  if (Contains(argument, "eps")) return AsEpsilon(recorded);
  if (const auto unround = InfoOf(node).unround) return unround(node, argument, recorded);
  const RecordedTensor* const input = TensorOfRank(node.Argument("input"), items);
  const RecordedTensor* const result =
      node.outputs.empty() ? nullptr : TensorOfRank(node.outputs.front(), items);
  if (argument != "scale_factors" || input == nullptr || result == nullptr) return recorded;
  const auto from = static_cast<double>(input->shape().last(items)[item]);
  const auto to = static_cast<double>(result->shape().last(items)[item]);
  return from == 0 || std::floor(from * recorded) == to
             ? recorded
             : NudgedBetween(recorded, to / from, (to + 1) / from);
}

}  // namespace et
