#include <algorithm>
#include <array>

#include "et/base/numbers.h"
#include "et/ops/input_needs.h"
#include "et/ops/op_info.h"

namespace et {
namespace {

using enum DataNeed::Pattern;

std::int64_t Ratio(std::int64_t a, std::int64_t b) { return b > 0 ? a / b : 0; }

// The number of elements that two shapes broadcast to.
std::int64_t BroadcastCount(Shape a, Shape b) {
  std::int64_t count = 1;
  for (std::int64_t dim = -std::max(std::ssize(a), std::ssize(b)); dim < 0; ++dim) {
    count = SaturatingMultiply(count, std::max(SizeAt(a, dim), SizeAt(b, dim)));
  }
  return count;
}

bool IsMask(const RecordedTensor& tensor) {
  return tensor.dtype() == DType::kBool || tensor.dtype() == DType::kUInt8;
}

void NeedsRows(InputNeeds& op) {
  if (op.TensorAt("indices") == nullptr) return;
  const bool has_end = op.node().Argument("include_last_offset").boolean().value_or(false);
  op.Require("offsets", {.pattern = has_end ? kOffsetsToEnd : kOffsets,
                         .bounds = Bounds{0, op.TensorAt("indices")->numel()}});
  const Shape table = op.ShapeOf(op.TensorAt("self") != nullptr ? "self" : "weight");
  op.Require("indices", Below(table.empty() ? op.IntAt("num_weights") : table.front()));
  op.Require("offset2bag", Below(SizeAt(op.ShapeOf("grad"), 0)));
  op.Prefer("maximum_indices", Below(op.IntAt("num_weights")));
}

void NeedsIndicesIntoSelf(InputNeeds& op) {
  const std::optional<std::int64_t> dim = op.node().Argument("dim").integer();
  const Shape self = op.ShapeOf("self");
  for (const auto argument : {"index", "indices"}) {
    op.Require(argument, Below(dim ? SizeAt(self, *dim) : Product(self)));
  }
}

void NeedsIndicesIntoOutput(InputNeeds& op) {
  for (const auto argument : {"index", "indices"}) {
    op.Require(argument, Below(SizeAt(op.OutputShape(), op.IntAt("dim"))));
  }
}

// Pooling indices are flat offsets into the last `kDims` dimensions of the unpooled tensor.
template <std::size_t kDims, bool kUnpools = false>
void NeedsIndicesIntoPlane(InputNeeds& op) {
  const Shape plane = kUnpools ? op.OutputShape() : op.ShapeOf("self");
  op.Require("indices", Below(Product(plane.last(std::min(kDims, plane.size())))));
}

void NeedsAdvancedIndices(InputNeeds& op) {
  const Shape indexed = op.ShapeOf("self");
  std::int64_t dim = 0;
  std::int64_t slice_numel = Product(indexed);  // How many elements one index tuple selects.
  std::int64_t selected = 0;
  TensorList masks;
  for (const Value& item : op.node().Argument("indices").items()) {
    const RecordedTensor* const index = item.tensor();
    if (index == nullptr || !index->is_defined()) {
      ++dim;
    } else if (IsMask(*index)) {
      masks.push_back(index);
      slice_numel = Ratio(slice_numel, index->numel());
      dim += std::ssize(index->shape());
    } else {
      const std::int64_t size = std::max<std::int64_t>(SizeAt(indexed, dim++), 1);
      op.Add(*index, {.bounds = Bounds{-size, size - 1}}, true);
      slice_numel = Ratio(slice_numel, size);
      if (index->numel() > 1) selected = SizeAt(index->shape(), -1);
    }
  }
  const bool assigns = op.TensorAt("values") != nullptr;
  const std::int64_t elements = Product(assigns ? op.ShapeOf("values") : op.OutputShape());
  // If `values` is broadcast over the selected elements, any mask works, so require nothing.
  if (assigns && selected == 0 && masks.size() == 1 && elements > 0 && elements <= slice_numel) {
    return;
  }
  if (selected == 0) selected = Ratio(elements, slice_numel);
  for (const RecordedTensor* mask : masks) {
    op.Add(*mask, {.pattern = kNonZeroCount, .count = selected}, true);
  }
}

bool IsIndexedByMask(const Node& node) {
  return std::ranges::any_of(TensorsOf(node.Argument("indices")), [](const RecordedTensor* index) {
    return index->layout->item_size == 1;
  });
}

void NeedsNonZeros(InputNeeds& op) {
  const bool is_where = op.TensorAt("condition") != nullptr;
  op.Require(is_where ? "condition" : "self",
             {.pattern = kNonZeroCount, .count = SizeAt(op.OutputShape(), 0)});
}

void NeedsMask(InputNeeds& op) {
  const auto first_shape = [&](std::initializer_list<std::string_view> arguments, Shape otherwise) {
    for (const std::string_view argument : arguments) {
      if (op.TensorAt(argument) != nullptr) return op.ShapeOf(argument);
    }
    return otherwise;
  };
  const std::int64_t mask = Product(op.ShapeOf("mask"));
  const std::int64_t masked =
      BroadcastCount(first_shape({"self", "input", "grad_output"}, {}), op.ShapeOf("mask"));
  const std::int64_t copies = std::max<std::int64_t>(Ratio(masked, mask), 1);
  const std::int64_t picked = Product(first_shape({"source", "grad"}, op.OutputShape()));
  op.Require("mask", {.pattern = kNonZeroCount, .count = std::min(picked / copies, mask)});
}

void NeedsBins(InputNeeds& op) {
  const std::int64_t bins = SizeAt(op.OutputShape(), -1);
  DataNeed need = Below(bins);
  if (std::max(op.IntAt("num_classes"), op.IntAt("minlength")) < bins) need.pattern = kReachesMax;
  op.Require("self", need);
}

template <DataNeed::Pattern kPattern>
void NeedsUniqueValues(InputNeeds& op) {
  const std::optional<std::int64_t> dim = op.node().Argument("dim").integer();
  op.Require(
      "self",
      {.pattern = kPattern, .count = SizeAt(op.OutputShape(), dim.value_or(-1)), .along = dim});
}

void NeedsRepeats(InputNeeds& op) {
  const bool repeats_all_alike =
      Product(op.ShapeOf("repeats")) == 1 && op.TensorAt("self") != nullptr;
  op.Require("repeats", {.pattern = kSum,
                         .count = repeats_all_alike ? Ratio(Product(op.OutputShape()),
                                                            Product(op.ShapeOf("self")))
                                                    : SizeAt(op.OutputShape(), op.IntAt("dim"))});
}

bool OnlyAssigns(const Node& node) {
  return node.Argument("accumulate").boolean() != true &&
         (node.Argument("reduce").text().empty() ||
          node.Argument("include_self").boolean() == false);
}

bool TakesSeveralTensors(const Node& node) { return CountTensors(node.inputs) > 1; }

// Assigning through a mask makes the host wait for the mask's count, unless there is one value.
bool AssignsSeveralByMask(const Node& node) {
  const RecordedTensor* const values = node.Argument("values").tensor();
  return IsIndexedByMask(node) && values != nullptr && values->numel() > 1;
}

bool SumsRepeats(const Node& node) {
  return node.Argument("repeats").tensor() != nullptr && !node.Argument("output_size").integer();
}

// Operators whose inputs are indices, masks or counts.
constexpr auto kIndexingOps = std::to_array<OpInfo>({
    {.names =
         "aten::embedding aten::embedding_backward aten::embedding_dense_backward "
         "aten::embedding_renorm aten::embedding_renorm_ aten::_embedding_bag "
         "aten::_embedding_bag_forward_only aten::_embedding_bag_backward "
         "aten::_embedding_bag_dense_backward aten::_embedding_bag_per_sample_weights_backward",
     .needs = NeedsRows,
     .is_layer = true},
    // embedding_bag picks its kernel by `requires_grad`, which isn't recorded.
    {.names = "aten::embedding_bag",
     .chooses_unseen = Always,
     .needs = NeedsRows,
     .is_layer = true},
    {.names = "aten::embedding_sparse_backward aten::_embedding_bag_sparse_backward",
     .returns_sparse_rows = true,
     .needs = NeedsRows,
     .is_layer = true},

    {.names = "aten::index_select aten::gather", .elements = Elements::kRearranged},
    {.names = "aten::take aten::take_along_dim", .needs = NeedsIndicesIntoSelf},
    {.names = "aten::put aten::put_", .ignores_self = OnlyAssigns, .needs = NeedsIndicesIntoSelf},
    {.names = "aten::scatter aten::scatter_ aten::scatter_reduce aten::scatter_reduce_ "
              "aten::index_reduce aten::index_reduce_ aten::index_copy aten::index_copy_ "
              "aten::index_fill aten::index_fill_ aten::masked_fill_",
     .ignores_self = OnlyAssigns},
    {.names = "aten::index_select_backward aten::value_selecting_reduction_backward",
     .needs = NeedsIndicesIntoOutput},
    {.names = "aten::max_pool2d_with_indices aten::max_pool2d_with_indices_backward "
              "aten::adaptive_max_pool2d aten::adaptive_max_pool2d_backward "
              "aten::fractional_max_pool2d aten::fractional_max_pool2d_backward",
     .needs = NeedsIndicesIntoPlane<2>},
    {.names = "aten::max_pool3d_with_indices aten::max_pool3d_with_indices_backward "
              "aten::adaptive_max_pool3d aten::adaptive_max_pool3d_backward "
              "aten::fractional_max_pool3d aten::fractional_max_pool3d_backward",
     .needs = NeedsIndicesIntoPlane<3>},
    {.names = "aten::max_unpool2d", .needs = NeedsIndicesIntoPlane<2, true>},
    {.names = "aten::max_unpool3d", .needs = NeedsIndicesIntoPlane<3, true>},
    {.names = "aten::index",
     .elements = Elements::kRearranged,
     .has_data_dependent_shape = IsIndexedByMask,
     .needs = NeedsAdvancedIndices,
     .reads_on_host = IsIndexedByMask},
    {.names = "aten::_unsafe_index", .needs = NeedsAdvancedIndices},
    {.names = "aten::index_put aten::index_put_ aten::_index_put_impl "
              "aten::_index_put_impl_ aten::_unsafe_index_put",
     .ignores_self = OnlyAssigns,
     .needs = NeedsAdvancedIndices,
     .reads_on_host = AssignsSeveralByMask},
    // The split points may come from a tensor's values.
    {.names = "aten::tensor_split",
     .chooses_unseen = TakesSeveralTensors,
     .has_data_dependent_shape = Always},

    {.names = "aten::nonzero aten::nonzero_numpy aten::argwhere",
     .has_data_dependent_shape = Always,
     .needs = NeedsNonZeros,
     .reads_on_host = Always},
    {.names = "aten::nonzero_static", .has_data_dependent_shape = Always},
    {.names = "aten::where",
     .has_data_dependent_shape = [](const Node& node) { return !TakesSeveralTensors(node); },
     .needs =
         [](InputNeeds& op) {
           if (op.node().inputs.size() == 1) NeedsNonZeros(op);
         },
     .reads_on_host = [](const Node& node) { return node.inputs.size() == 1; }},
    {.names = "aten::masked_select",
     .elements = Elements::kRearranged,
     .has_data_dependent_shape = Always,
     .needs = NeedsMask,
     .reads_on_host = Always},
    {.names = "aten::masked_select_backward aten::masked_scatter_backward", .needs = NeedsMask},
    {.names = "aten::masked_scatter aten::masked_scatter_",
     .ignores_self = Always,
     .needs = NeedsMask},
    {.names = "aten::_assert_async",
     .needs = [](InputNeeds& op) { op.Require("self", {.pattern = kNonZeroCount, .count = 1}); }},

    {.names = "aten::one_hot aten::bincount",
     .has_data_dependent_shape = Always,
     .needs = NeedsBins,
     .reads_on_host = [](const Node& node) { return node.Argument("num_classes").integer() <= 0; }},
    {.names = "aten::_unique aten::_unique2 aten::unique_dim",
     .has_data_dependent_shape = Always,
     .needs = NeedsUniqueValues<kDistinctCount>,
     .reads_on_host = Always},
    {.names = "aten::unique_consecutive aten::unique_dim_consecutive",
     .has_data_dependent_shape = Always,
     .needs = NeedsUniqueValues<kRunCount>,
     .reads_on_host = Always},
    {.names = "aten::repeat_interleave",
     .has_data_dependent_shape = Always,
     .needs = NeedsRepeats,
     .reads_on_host = SumsRepeats},
});

}  // namespace

std::span<const OpInfo> IndexingOps() { return kIndexingOps; }

}  // namespace et
