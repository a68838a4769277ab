#include "et/replay/output_check.h"

#include <fmt/format.h>

#include <algorithm>

#include "et/base/text.h"
#include "et/ops/op_traits.h"

namespace et {
namespace {

std::string Describe(const at::Tensor& tensor) {
  if (!tensor.defined()) return "undefined";
  return fmt::format("{}{}", Describe(static_cast<DType>(tensor.scalar_type())).name,
                     FormatList(tensor.sizes()));
}

}  // namespace

// Ignores dimensions of size 1, whose strides mean nothing and differ between kernels.
bool HasStrides(const at::Tensor& actual, const TensorLayout& layout) {
  if (!layout.strides || actual.layout() != at::kStrided || actual.numel() == 0) return true;
  for (std::size_t dim = 0; dim < layout.shape.size(); ++dim) {
    if (layout.shape[dim] > 1 && actual.strides()[dim] != (*layout.strides)[dim]) return false;
  }
  return true;
}

bool HasShapeAndType(const at::Tensor& actual, const RecordedTensor& recorded) {
  return actual.defined() && std::ranges::equal(actual.sizes(), recorded.shape()) &&
         actual.scalar_type() == ScalarTypeOf(recorded.dtype());
}

Repair CheckOutput(const Node& node, std::size_t index, const RecordedTensor& recorded,
                   const at::Tensor& actual, bool runs_elsewhere, Findings& findings) {
  // Do not compare state that is saved for the backward pass. It differs between releases and
  // devices, and this machine's backward kernel needs it as this machine's forward kernel made it.
  if (const auto saved = InfoOf(node).first_saved_state; saved && index >= *saved) {
    return actual.defined() ? Repair::kKeep : Repair::kReplace;
  }
  if (HasShapeAndType(actual, recorded)) {
    if (HasStrides(actual, *recorded.layout) || SharesInputStorage(node, recorded)) {
      return Repair::kKeep;
    }
    if (!runs_elsewhere && !node.is_added()) {
      findings.Add(Rule::kStridesDiffer, node.id,
                   fmt::format("{}: output {} was recorded with strides {} but replayed with {}",
                               node.name, index, FormatList(recorded.layout->StridesOrContiguous()),
                               FormatList(actual.strides())),
                   std::string(node.name));
    }
    return Repair::kRestride;
  }
  const bool has_shape = actual.defined() && std::ranges::equal(actual.sizes(), recorded.shape());
  const std::string difference = fmt::format("{}: output {} was recorded as {} but replayed as {}",
                                             node.name, index, ToText(recorded), Describe(actual));
  // Outputs after the first are assumed to be state saved for the backward pass. Its shape depends
  // on the device, and this device's backward kernel needs this device's shape.
  const bool is_saved_state = index > 0 && node.outputs.size() > 1 && !IsBackward(node);
  if (!has_shape && (actual.defined() || !IsBuiltIn(node)) && HasDataDependentShape(node)) {
    findings.Add(Rule::kDataDependentShape, node.id,
                 difference + "; the replay went on with the recorded shape",
                 std::string(node.name));
  } else if (runs_elsewhere && is_saved_state) {
    return actual.defined() ? Repair::kKeep : Repair::kReplace;
  } else if (!runs_elsewhere || (!has_shape && (index == 0 || actual.defined()))) {
    findings.Add(Rule::kOutputDiffers, node.id, difference, std::string(node.name));
  }
  return has_shape && !SharesInputStorage(node, recorded) && !recorded.is_sparse()
             ? Repair::kRestride
             : Repair::kReplace;
}

at::Tensor Restrided(const at::Tensor& actual, const RecordedTensor& recorded) {
  const at::Tensor copy =
      actual.new_empty_strided(actual.sizes(), recorded.layout->StridesOrContiguous(),
                               actual.options().dtype(ScalarTypeOf(recorded.dtype())));
  // Only convert the dtype for a broadcast layout: its elements overlap, so copy_ would throw.
  if (recorded.layout->Span() < recorded.numel()) return actual.to(copy.scalar_type());
  return copy.copy_(actual);
}

}  // namespace et
