#include "et/ops/input_needs.h"

#include <algorithm>

#include "et/base/text.h"
#include "et/ops/op_info.h"
#include "et/ops/op_traits.h"

namespace et {
namespace {

using enum DataNeed::Pattern;

// Libraries store a jagged tensor as flat values plus row lengths, and do not check the lengths.
void AddNeedsOfJaggedTensors(InputNeeds& op) {
  constexpr std::int64_t kLongestPermutation = 1 << 20;
  if (const RecordedTensor* const indices = op.TensorAt("indices")) {
    // Libraries such as FBGEMM give one more offset than there are bags.
    op.Require("offsets", {.pattern = kOffsetsToEnd, .bounds = Bounds{0, indices->numel()}});
  }
  const RecordedTensor* const flat =
      op.TensorAt(op.TensorAt("values") != nullptr ? "values" : "indices");
  if (flat != nullptr && flat->shape().size() == 1) {
    op.Require("lengths", {.pattern = kSum, .count = flat->numel()});
  }
  const RecordedTensor* const permute = op.TensorAt("permute");
  if (permute == nullptr || permute->numel() > kLongestPermutation ||
      op.TensorAt("lengths") == nullptr) {
    return;
  }
  DataNeed identity;
  const std::int64_t rows = std::max<std::int64_t>(SizeAt(op.ShapeOf("lengths"), 0), 1);
  for (std::int64_t row = 0; row < permute->numel(); ++row) identity.values.push_back(row % rows);
  op.Require("permute", identity);
}

// Adds needs by argument name. These names mean the same in every operator, so need no OpInfo.
void AddNeedsOfSchema(InputNeeds& op) {
  const Node& node = op.node();
  if (!IsAten(node.name)) AddNeedsOfJaggedTensors(op);
  // Keep these flags zero. Nonzero would skip the optimizer step, which the job presumably ran.
  for (const auto flag : {"found_inf", "noop_flag"}) op.Require(flag, {.pattern = kNonZeroCount});
  if (op.TensorAt("index") != nullptr && op.TensorAt("self") != nullptr &&
      node.Argument("dim").integer()) {
    op.Require("index", Below(SizeAt(op.ShapeOf("self"), op.IntAt("dim"))));
  }
  for (const Parameter& parameter : node.schema->arguments) {
    if (IsOneOf(parameter.name,
                {"running_var", "exp_avg_sqs", "max_exp_avg_sqs", "state_sums", "state_steps"})) {
      op.Prefer(parameter.name, {kPositive});
    }
  }
}

}  // namespace

std::vector<InputNeed> NeedsOf(const Node& node) {
  if (node.schema == nullptr) return {};
  InputNeeds op(node);
  if (const auto add_own_needs = InfoOf(node).needs) add_own_needs(op);
  AddNeedsOfSchema(op);
  return std::move(op).Take();
}

std::int64_t SizeAt(Shape shape, std::int64_t dim) {
  if (dim < 0) dim += std::ssize(shape);
  return dim >= 0 && dim < std::ssize(shape) ? shape[dim] : 1;
}

DataNeed Below(std::int64_t limit) {
  return {.bounds = Bounds{0, std::max<std::int64_t>(limit, 1) - 1}};
}

Shape InputNeeds::ShapeOf(std::string_view argument) const {
  return TensorAt(argument) != nullptr ? TensorAt(argument)->shape() : Shape();
}

Shape InputNeeds::OutputShape(std::size_t output) const {
  const TensorList outputs = TensorsOf(node_.outputs);
  return output < outputs.size() ? outputs[output]->shape() : Shape();
}

void InputNeeds::Require(std::string_view argument, const DataNeed& need) {
  for (const RecordedTensor* input : TensorsOf(node_.Argument(argument))) Add(*input, need, true);
}

void InputNeeds::RequireInstead(std::string_view argument, const DataNeed& need) {
  for (const RecordedTensor* input : TensorsOf(node_.Argument(argument))) {
    RequireInstead(*input, need);
  }
}

void InputNeeds::RequireInstead(const RecordedTensor& input, const DataNeed& need) {
  const std::size_t before = needs_.size();
  Add(input, need, true);
  if (needs_.size() > before) needs_.back().is_local = true;
}

void InputNeeds::Prefer(std::string_view argument, const DataNeed& need) {
  for (const RecordedTensor* input : TensorsOf(node_.Argument(argument))) Add(*input, need, false);
}

void InputNeeds::Add(const RecordedTensor& input, const DataNeed& need, bool is_required) {
  const bool is_about_floats = need.pattern == kPositive || need.pattern == kProbability;
  if (!input.is_defined() || input.numel() == 0) return;
  if (is_about_floats ? !IsFloat(input.dtype()) : need.bounds && IsFloat(input.dtype())) return;
  if (positions_.empty()) {
    const TensorList inputs = TensorsOf(node_.inputs);
    for (std::size_t i = 0; i < inputs.size(); ++i) positions_.emplace(inputs[i], i);
  }
  needs_.push_back({positions_.at(&input), need, is_required});
}

}  // namespace et
