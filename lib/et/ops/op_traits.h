#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "et/base/numbers.h"
#include "et/ops/op_info.h"
#include "et/trace/trace.h"

namespace et {

// What the table, a node's schema and its recorded tensors together say about it.

inline bool IsAten(std::string_view name) { return name.starts_with("aten::"); }
// It belongs to PyTorch, and not to a library on top of it.
bool IsBuiltIn(const Node& node);
// PyTorch and its libraries all name their backward kernels so.
inline bool IsBackward(const Node& node) { return node.name.ends_with("_backward"); }
// The same for the operators that make sparse tensors.
bool IsNamedForSparse(const Node& node);
// It holds a model's weights, or multiplies by them.
bool IsLayer(std::string_view name);

// Returns memory without writing it: empty, resize_.
inline bool OnlyAllocates(const Node& node) { return InfoOf(node).only_allocates; }
// Allocates or fills with a constant, computing nothing: empty, zeros, fill_.
bool OnlyInitialises(const Node& node);
// Makes a view or changes metadata, touching no element: view, t_, detach.
bool OnlyViews(const Node& node);
// Old traces hold no strides, so such a view seems to reach past the tensor that it repeats.
inline bool IsBroadcastView(const Node& node, const RecordedTensor& output) {
  return !output.layout->strides && !InfoOf(node).only_changes_metadata && OnlyViews(node) &&
         node.Argument("stride").items().empty();
}
// Has no effect that a replay needs: a hint to the runtime, or an alias of its input.
inline bool IsHint(const Node& node) { return Holds(InfoOf(node).is_hint, node); }
// Reads or writes files, prints, or changes the process. A trace is data, so these never run.
bool IsUnsafe(const Node& node);
// The shape of an output depends on the values of an input. Of a library's operator it may.
bool HasDataDependentShape(const Node& node);

// LibTorch's CPU kernels for products of 16-bit floats are up to 50 times slower unless both
// factors are contiguous along the dimension that is summed. For such a product that was recorded
// on a GPU, this is the place of the first factor among the node's tensors; the second follows.
std::optional<std::size_t> FindHalfFactors(const Node& node);

enum class Access : std::uint8_t {
  kNone,  // Only the shape matters.
  kRead,
  kUpdate,
  kOverwrite,
};

// How the node uses each of TensorsOf(node.inputs).
SmallVector<Access> AccessesOf(const Node& node);

// Whether its schema says that it makes or changes elements, and it is no mere filling.
bool ComputesBySchema(const Node& node);

// Whether `tensor` lies in the storage of one of the node's inputs.
bool SharesInputStorage(const Node& node, const RecordedTensor& tensor);

// Whether `tensor` has elements in a storage of its own id. Empty and meta tensors share one id.
inline bool HasData(const RecordedTensor& tensor) {
  return tensor.storage != 0 && tensor.layout->numel > 0 && !tensor.is_meta();
}

// How PyTorch passes a Python number where an operator takes a tensor.
inline bool LooksLikeNumber(const RecordedTensor& tensor) {
  const DType dtype = tensor.dtype();
  return tensor.shape().empty() && tensor.offset == 0 && tensor.layout->device == "cpu" &&
         (dtype == DType::kFloat64 || dtype == DType::kInt64 || dtype == DType::kComplex128);
}

inline std::int64_t BytesOfElements(const RecordedTensor& tensor) {
  return SaturatingMultiply(tensor.numel(), tensor.layout->item_size);
}

// Null if the node's first result is no tensor.
inline const RecordedTensor* FirstResult(const Node& node) {
  return node.outputs.empty() ? nullptr : node.outputs.front().tensor();
}

// Null if `value` is no tensor of at least so many dimensions.
inline const RecordedTensor* TensorOfRank(const Value& value, std::size_t least_rank) {
  const RecordedTensor* const tensor = value.tensor();
  return tensor != nullptr && tensor->shape().size() >= least_rank ? tensor : nullptr;
}

// Whether `input` gives only its shape or dtype, as the second tensor of type_as does.
inline bool TakesOnlyTheForm(const Node& node, const RecordedTensor& input) {
  const RecordedTensor* const self = node.Argument("self").tensor();
  return (node.name.ends_with("_as") || node.name.ends_with("_as_")) && self != nullptr &&
         self->storage != input.storage;
}

}  // namespace et
