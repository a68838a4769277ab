#include <fmt/format.h>

#include <algorithm>

#include "et/base/text.h"
#include "et/rules/families.h"

namespace et {
namespace {

bool AnyNegative(std::span<const std::int64_t> numbers) {
  return std::ranges::any_of(numbers, [](std::int64_t number) { return number < 0; });
}

void CheckTensor(const Node& node, const RecordedTensor& tensor, std::int64_t max_bytes,
                 Findings& findings) {
  const TensorLayout& layout = *tensor.layout;
  const auto report = [&](Rule rule, const std::string& fault) {
    findings.Add(
        rule, node.id,
        fmt::format("{}: a tensor of shape {} {}", node.name, FormatList(layout.shape), fault));
  };
  if (layout.dtype == DType::kUnknown) {
    return report(Rule::kUnknownDType,
                  fmt::format("has the unknown dtype \"{}\"", layout.type_name));
  }
  if (AnyNegative(layout.shape) || (layout.strides && AnyNegative(*layout.strides)) ||
      layout.numel < 0 || tensor.offset < 0) {
    return report(
        Rule::kNegativeSize,
        fmt::format("has a negative size: strides {}, offset {}, {} elements",
                    FormatList(layout.StridesOrContiguous()), tensor.offset, layout.numel));
  }
  // Sparse and undefined tensors have no storage, so their element count and item size are 0.
  if (layout.device.empty() && layout.numel == 0 && layout.item_size == 0) return;
  if (layout.item_size != Describe(layout.dtype).item_size) {
    return report(Rule::kItemSize,
                  fmt::format("has item size {}, but {} has {}", layout.item_size,
                              Describe(layout.dtype).name, Describe(layout.dtype).item_size));
  }
  if (layout.numel != tensor.numel()) {
    return report(Rule::kElementCount, fmt::format("is recorded with {} elements, not {}",
                                                   layout.numel, tensor.numel()));
  }
  if (std::max(tensor.EndByte(), SaturatingMultiply(layout.numel, layout.item_size)) > max_bytes) {
    report(Rule::kTensorTooLarge, LimitText("spans more", FormatBytes(max_bytes), "tensor-size"));
  }
}

void CheckDataflow(const Plan& plan, Findings& findings) {
  for (const auto& [consumer, taken, returned] : plan.contradictions) {
    const Node& node = plan.nodes()[consumer];
    findings.Add(Rule::kContradictsProducer, node.id,
                 fmt::format("{} takes tensor {} as {}, but it was returned as {}", node.name,
                             taken->id, ToText(*taken), ToText(*returned)));
  }
}

}  // namespace

void CheckTensors(const Plan& plan, const Limits& limits, Findings& findings) {
  for (const Node& node : plan.nodes()) {
    for (const auto values : {node.inputs, node.outputs}) {
      ForEachTensor(values, [&](const RecordedTensor& tensor) {
        CheckTensor(node, tensor, limits.tensor_bytes, findings);
      });
    }
  }
  CheckDataflow(plan, findings);
}

}  // namespace et
