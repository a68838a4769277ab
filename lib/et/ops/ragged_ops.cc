#include <algorithm>
#include <array>

#include "et/ops/input_needs.h"
#include "et/ops/op_info.h"

namespace et {
namespace {

using enum DataNeed::Pattern;

DataNeed Descending(std::int64_t first, std::int64_t total) {
  return {.pattern = kDescendingSum, .bounds = Bounds{1, first}, .count = total};
}

void NeedsLengthsToPack(InputNeeds& op) {
  op.Require("lengths", Descending(SizeAt(op.OutputShape(1), 0), SizeAt(op.OutputShape(0), 0)));
}

// Generates a packed sequence's `batch_sizes`. Dimension `kDim` of the second result is the batch.
template <int kDim>
void NeedsBatchSizes(InputNeeds& op) {
  op.Require("batch_sizes",
             Descending(SizeAt(op.OutputShape(1), kDim), SizeAt(op.ShapeOf("data"), 0)));
}

void NeedsSegments(InputNeeds& op) {
  const std::int64_t rows = SizeAt(op.ShapeOf("data"), op.IntAt("axis"));
  op.Require("lengths", {.pattern = kSum, .count = rows, .along = -1});
  op.Require("offsets", {.pattern = kOffsetsToEnd, .bounds = Bounds{0, rows}, .along = -1});
}

template <bool kReturnsIndices>
void NeedsEntries(InputNeeds& op) {
  const RecordedTensor* const self = op.TensorAt("self");
  if (self == nullptr || !self->is_sparse()) return;
  const Shape part = op.OutputShape();
  op.Require("self",
             {.pattern = kSparseEntries,
              .count = SizeAt(part, kReturnsIndices ? 1 : 0),
              .sparse_dims = kReturnsIndices ? SizeAt(part, 0)
                                             : std::ssize(self->shape()) - std::ssize(part) + 1});
}

void NeedsCoordinates(InputNeeds& op) {
  const Shape size = op.OutputShape();
  const auto dims = std::clamp<std::int64_t>(SizeAt(op.ShapeOf("indices"), 0), 0, std::ssize(size));
  if (op.TensorAt("indices") == nullptr || dims == 0) return;
  // A need has one bound for all sparse dimensions, so use the smallest size. If the sizes differ,
  // valid indices may exceed that bound, so it is only a preference.
  const auto [least, most] = std::ranges::minmax(size.first(dims));
  op.Add(*op.TensorAt("indices"), Below(least), least == most);
}

// Generates as many disjoint boxes as NMS kept in the job. The remaining boxes duplicate those.
void NeedsBoxesToKeep(InputNeeds& op) {
  constexpr std::int64_t kMostBoxes = 1 << 22;  // Beyond this, float32 corners may be inexact.
  const std::int64_t boxes = SizeAt(op.ShapeOf("dets"), 0);
  const std::int64_t kept = SizeAt(op.OutputShape(), 0);
  if (kept < 1 || boxes > kMostBoxes) return;
  DataNeed need;
  for (std::int64_t box = 0; box < boxes; ++box) {
    const std::int64_t left = 2 * (box % kept);
    need.values.insert(need.values.end(), {left, 0, left + 1, 1});
  }
  op.RequireInstead("dets", need);
}

// Packed sequences, segments, boxes, and sparse and nested tensors.
constexpr auto kRaggedOps = std::to_array<OpInfo>({
    {.names = "aten::_pack_padded_sequence",
     .has_data_dependent_shape = Always,
     .needs = NeedsLengthsToPack},
    {.names = "aten::_pad_packed_sequence",
     .has_data_dependent_shape = Always,
     .needs = NeedsBatchSizes<0>},
    {.names = "aten::lstm aten::gru aten::rnn_tanh aten::rnn_relu aten::quantized_lstm "
              "aten::quantized_gru",
     .needs = NeedsBatchSizes<1>},
    {.names = "aten::segment_reduce aten::_segment_reduce_backward", .needs = NeedsSegments},
    {.names = "torchvision::nms", .may_be_absent = true, .needs = NeedsBoxesToKeep},

    {.names = "aten::indices aten::_indices", .needs = NeedsEntries<true>},
    {.names = "aten::values aten::_values",
     .elements = Elements::kRearranged,
     .needs = NeedsEntries<false>},
    {.names = "aten::sparse_coo_tensor aten::_sparse_coo_tensor_unsafe "
              "aten::_sparse_coo_tensor_with_dims_and_tensors",
     .needs = NeedsCoordinates},
    {.names = "aten::sparse_mask", .elements = Elements::kRearranged},
    {.names = "aten::_gather_sparse_backward", .returns_sparse_rows = true},

    {.names =
         "aten::_pack_padded_sequence_backward aten::to_padded_tensor "
         "aten::nested_to_padded_tensor "
         "aten::_jagged_to_padded_dense_forward aten::_padded_dense_to_jagged_forward "
         "aten::_nested_compute_contiguous_strides_offsets aten::_nested_from_padded "
         "aten::_nested_from_padded_and_nested_example aten::_nested_from_padded_tensor "
         "aten::_nested_get_jagged_dummy aten::_nested_get_lengths aten::_nested_get_offsets "
         "aten::_nested_get_max_seqlen aten::_nested_get_min_seqlen aten::_nested_get_values "
         "aten::_nested_get_values_copy aten::_nested_select_backward aten::_nested_sum_backward "
         "aten::_nested_tensor_from_mask aten::_nested_tensor_from_tensor_list "
         "aten::_nested_tensor_size aten::_nested_tensor_strides "
         "aten::_nested_tensor_storage_offsets aten::_nested_tensor_softmax_with_shape "
         "aten::_nested_view_from_buffer aten::_nested_view_from_buffer_copy "
         "aten::_nested_view_from_jagged aten::_nested_view_from_jagged_copy",
     .has_data_dependent_shape = Always},
});

}  // namespace

std::span<const OpInfo> RaggedOps() { return kRaggedOps; }

}  // namespace et
