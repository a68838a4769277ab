#include "et/plan/flops.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "et/base/numbers.h"
#include "et/ops/input_needs.h"
#include "et/ops/op_traits.h"
#include "et/plan/recorded_needs.h"

namespace et {

std::optional<double> SparseShareOf(const Program& program, NodeIndex node) {
  const Node& op = program.nodes[node];
  if (InfoOf(op).multiply_adds == nullptr || !AnyTensor(op.inputs, &RecordedTensor::is_sparse)) {
    return std::nullopt;
  }
  const TensorList inputs = TensorsOf(op.inputs);
  std::vector<InputNeed> entries;
  AddSparseEntries(program, node, entries);
  if (op.Argument("mat1").tensor() != nullptr) {  // Then `self` is only added.
    const RecordedTensor* const self = op.Argument("self").tensor();
    std::erase_if(entries, [&](const InputNeed& each) { return inputs[each.input] == self; });
  }
  double share = entries.empty() ? 0 : 1;
  for (const InputNeed& factor : entries) {
    const Shape shape = inputs[factor.input]->shape();
    const auto dims = std::clamp<std::int64_t>(factor.need.sparse_dims, 0, std::ssize(shape));
    const auto places = static_cast<double>(std::max<std::int64_t>(Product(shape.first(dims)), 1));
    share *= std::clamp(static_cast<double>(factor.need.count) / places, 0.0, 1.0);
  }
  return share;
}

std::int64_t CountFlops(const Program& program, NodeIndex node) {
  const auto own_count = [&](NodeIndex index) -> std::optional<std::int64_t> {
    const Node& op = program.nodes[index];
    const auto count = InfoOf(op).multiply_adds;
    const std::optional<std::int64_t> dense = count != nullptr ? count(op) : std::nullopt;
    const std::optional<double> share = SparseShareOf(program, index);
    if (!dense || !share) return dense;
    return std::llround(std::clamp(static_cast<double>(*dense) * *share, 0.0, 1e18));
  };
  if (const auto own = own_count(node)) return SaturatingMultiply(*own, 2);
  std::int64_t multiply_adds = 0;
  const auto inner = program.tree.descendants(node);
  for (std::size_t i = 0; i < inner.size(); ++i) {
    if (const auto own = own_count(inner[i])) {
      multiply_adds = SaturatingAdd(multiply_adds, *own);
      i += program.tree.descendants(inner[i]).size();
    }
  }
  return SaturatingMultiply(multiply_adds, 2);
}

}  // namespace et
