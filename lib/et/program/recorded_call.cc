#include "et/program/recorded_call.h"

#include <utility>

namespace et {
namespace {

std::vector<std::int64_t> ElementCounts(const TensorList& tensors) {
  std::vector<std::int64_t> counts;
  counts.reserve(tensors.size());
  for (const RecordedTensor* tensor : tensors) counts.push_back(tensor->numel());
  return counts;
}

std::int64_t Rows(const TensorList& tensors) {
  return tensors.empty() || tensors.front()->shape().empty() ? 1 : tensors.front()->shape().front();
}

}  // namespace

void RecordedCall::SetBuffers(TensorList in, TensorList out) {
  if (IsBarrier(collective.kind)) return;  // A barrier's tensor only selects a device.
  inputs = std::move(in);
  outputs = std::move(out);
  for (TensorList* side : {&inputs, &outputs}) {
    side->EraseIf([](const RecordedTensor* tensor) { return !tensor->is_defined(); });
  }
  if (IsInPlace(collective.kind) && outputs.empty()) outputs = inputs;
  collective.in_numel = ElementCounts(inputs);
  collective.out_numel = ElementCounts(outputs);
  collective.in_rows = Rows(inputs);
  collective.out_rows = Rows(outputs);
  const TensorList& typed = inputs.empty() ? outputs : inputs;
  if (typed.size() == 1) {
    collective.dtype = typed.front()->dtype();
    collective.mixed_dtypes.clear();
    return;
  }
  std::vector<DType> dtypes(typed.size());
  std::ranges::transform(typed, dtypes.begin(), &RecordedTensor::dtype);
  collective.SetDTypes(std::move(dtypes));
}

}  // namespace et
