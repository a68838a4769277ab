#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "et/base/numbers.h"
#include "et/ops/op_info.h"
#include "et/trace/trace.h"

namespace et {

inline bool UsesSymmetricMemory(const Node& node) { return node.name.starts_with("symm_mem::"); }
inline bool IsAten(std::string_view name) { return name.starts_with("aten::"); }
// Whether the operator belongs to PyTorch itself, and not to an extension library.
bool IsBuiltIn(const Node& node);
// PyTorch and its libraries all give backward operators this suffix.
inline bool IsBackward(const Node& node) { return node.name.ends_with("_backward"); }
// Whether the operator's name suggests that it works on sparse tensors.
bool IsNamedForSparse(const Node& node);
// Whether the operator takes a model's weights, or is a matmul, convolution or attention.
bool IsLayer(std::string_view name);

// Whether the operator returns memory without writing it: empty, resize_.
inline bool OnlyAllocates(const Node& node) { return InfoOf(node).only_allocates; }
// Whether the operator only allocates or fills with a constant: empty, zeros, fill_.
bool OnlyInitialises(const Node& node);
// Whether the operator only makes a view or changes metadata, such as view, t_ or detach.
bool OnlyViews(const Node& node);
// Whether `output` may be a view like expand()'s in an old trace that has no strides. Without its
// zero strides, the view appears to reach past the end of its base tensor.
inline bool IsBroadcastView(const Node& node, const RecordedTensor& output) {
  return !output.layout->strides && !InfoOf(node).only_changes_metadata && OnlyViews(node) &&
         node.Argument("stride").items().empty();
}
// Whether a replay can skip the operator: it only hints to the runtime, or aliases its input.
inline bool IsHint(const Node& node) { return Holds(InfoOf(node).is_hint, node); }
// Whether the operator uses files, prints or alters the process. Traces are data, so it never runs.
bool IsUnsafe(const Node& node);
// Whether an output's shape may depend on an input's values. Assumed for extension libraries'
// operators and for sparse inputs.
bool HasDataDependentShape(const Node& node);

// LibTorch's CPU matmuls of 16-bit floats are up to 50 times slower unless both operands are
// contiguous along the reduced dimension. For such a matmul that was recorded on a GPU, returns the
// index of the left operand among the input tensors. The right operand follows it.
std::optional<std::size_t> FindHalfFactors(const Node& node);

enum class Access : std::uint8_t {
  kNone,  // Only the shape matters.
  kRead,
  kUpdate,
  kOverwrite,
};

// How the node uses each of TensorsOf(node.inputs).
SmallVector<Access> AccessesOf(const Node& node);

// Whether the schema shows that the operator creates or writes elements. Allocating and filling
// with a constant do not count.
bool ComputesBySchema(const Node& node);

// Whether `tensor` lies in the storage of one of the node's inputs.
bool SharesInputStorage(const Node& node, const RecordedTensor& tensor);

// Whether `tensor` is a seed and an offset. Attention without dropout returns zeros for them.
inline bool IsGeneratorState(const RecordedTensor& tensor) {
  return tensor.dtype() == DType::kUInt64 && tensor.numel() <= 2;
}

// Whether `tensor` has elements, so that its storage id identifies memory. Empty and meta tensors
// all share one id.
inline bool HasData(const RecordedTensor& tensor) {
  return tensor.storage != 0 && tensor.layout->numel > 0 && !tensor.is_meta();
}

// Whether `tensor` may be a wrapped number: a Python scalar passed as a tensor argument.
inline bool LooksLikeNumber(const RecordedTensor& tensor) {
  const DType dtype = tensor.dtype();
  return tensor.shape().empty() && tensor.offset == 0 && tensor.layout->device == "cpu" &&
         (dtype == DType::kFloat64 || dtype == DType::kInt64 || dtype == DType::kComplex128);
}

inline std::int64_t BytesOfElements(const RecordedTensor& tensor) {
  return SaturatingMultiply(tensor.numel(), tensor.layout->item_size);
}

// Null if the node's first result is not a tensor.
inline const RecordedTensor* FirstResult(const Node& node) {
  return node.outputs.empty() ? nullptr : node.outputs.front().tensor();
}

// Null unless `value` is a tensor with at least `least_rank` dimensions.
inline const RecordedTensor* TensorOfRank(const Value& value, std::size_t least_rank) {
  const RecordedTensor* const tensor = value.tensor();
  return tensor != nullptr && tensor->shape().size() >= least_rank ? tensor : nullptr;
}

// Whether the operator uses only the shape or dtype of `input`, as type_as does with `other`.
inline bool TakesOnlyTheForm(const Node& node, const RecordedTensor& input) {
  const RecordedTensor* const self = node.Argument("self").tensor();
  return (node.name.ends_with("_as") || node.name.ends_with("_as_")) && self != nullptr &&
         self->storage != input.storage;
}

// A trace keeps six decimals of a float, which can turn an epsilon into 0, or change the shape that
// a step or scale factor gives. Returns a number close to `recorded` that behaves as the job's did.
// For a list argument, `item` is the number's index and `items` is the list's length.
double Unrounded(const Node& node, std::string_view argument, double recorded, std::size_t item = 0,
                 std::size_t items = 1);

// Rounding can turn a float into exactly 0 or 1, which an operator may reject. With kUndone, the
// replay passes floats through Inexact, which moves 0 and 1 just inside (0, 1).
enum class Rounding : std::uint8_t { kAsRecorded, kUndone };
inline double Inexact(double recorded) {
  return recorded == 1 ? 1 - 2e-7 : recorded + (recorded == 0 ? 2e-7 : 0);
}

// An epsilon that was recorded as 0 is assumed to have been rounded.
inline double AsEpsilon(double recorded) { return recorded == 0 ? 1e-8 : recorded; }

// Moves `recorded` to just inside the range from `a` to `b`. Returns it unchanged if it would have
// to move further than rounding can explain.
double NudgedBetween(double recorded, double a, double b);

}  // namespace et
