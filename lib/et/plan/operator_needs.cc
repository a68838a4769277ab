#include "et/plan/operator_needs.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "et/base/numbers.h"
#include "et/base/text.h"

namespace et {
namespace {

using enum DataNeed::Pattern;
using Shape = std::span<const std::int64_t>;

std::int64_t SizeAt(Shape shape, std::int64_t dim) {
  if (dim < 0) dim += std::ssize(shape);
  return dim >= 0 && dim < std::ssize(shape) ? shape[dim] : 1;
}

std::int64_t Ratio(std::int64_t a, std::int64_t b) { return b > 0 ? a / b : 0; }

DataNeed Below(std::int64_t limit) {
  return {.bounds = Bounds{0, std::max<std::int64_t>(limit, 1) - 1}};
}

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

// Families of operators share argument names, so most needs are stated once for a family.
class NeedFinder {
 public:
  explicit NeedFinder(const Node& node)
      : node_(node), name_(node.name.substr(node.name.rfind(':') + 1)) {
    if (name_.starts_with("_foreach_")) {
      name_.remove_prefix(std::string_view("_foreach_").size());
    }
    if (name_.starts_with('_')) name_.remove_prefix(1);
    if (name_.ends_with('_')) name_.remove_suffix(1);
  }

  std::vector<InputNeed> Find() && {
    Embeddings();
    IndicesAlongADimension();
    AdvancedIndexing();
    Losses();
    Masks();
    Counting();
    Sequences();
    SparseTensors();
    Floats();
    return std::move(needs_);
  }

 private:
  bool Is(std::initializer_list<std::string_view> names) const { return IsOneOf(name_, names); }
  const RecordedTensor* TensorAt(std::string_view argument) const {
    return node_.Argument(argument).tensor();
  }

  Shape ShapeOf(std::string_view argument) const {
    return TensorAt(argument) != nullptr ? TensorAt(argument)->shape() : Shape();
  }

  Shape OutputShape(std::size_t output = 0) const {
    const TensorList outputs = TensorsOf(node_.outputs);
    return output < outputs.size() ? outputs[output]->shape() : Shape();
  }

  std::int64_t IntAt(std::string_view argument) const {
    return node_.Argument(argument).integer().value_or(0);
  }

  void Add(const RecordedTensor& tensor, const DataNeed& need, bool is_required) {
    const bool is_about_floats = need.pattern == kPositive || need.pattern == kProbability;
    if (!tensor.is_defined() || tensor.numel() == 0) return;
    if (is_about_floats ? !IsFloat(tensor.dtype()) : need.bounds && IsFloat(tensor.dtype())) {
      return;
    }
    if (positions_.empty()) {
      const TensorList inputs = TensorsOf(node_.inputs);
      for (std::size_t i = 0; i < inputs.size(); ++i) positions_.emplace(inputs[i], i);
    }
    needs_.push_back({positions_.at(&tensor), need, is_required});
  }

  void Require(std::string_view argument, const DataNeed& need) {
    for (const RecordedTensor* tensor : TensorsOf(node_.Argument(argument))) {
      Add(*tensor, need, true);
    }
  }

  void Prefer(std::string_view argument, const DataNeed& need) {
    for (const RecordedTensor* tensor : TensorsOf(node_.Argument(argument))) {
      Add(*tensor, need, false);
    }
  }

  void Embeddings() {
    const bool is_custom = !node_.name.starts_with("aten::");
    if (!name_.starts_with("embedding") && !is_custom) return;
    if (TensorAt("indices") == nullptr) return;
    // Libraries such as FBGEMM give one more offset than there are bags.
    const bool has_end =
        is_custom || node_.Argument("include_last_offset").boolean().value_or(false);
    Require("offsets", {.pattern = has_end ? kOffsetsToEnd : kOffsets,
                        .bounds = Bounds{0, TensorAt("indices")->numel()}});
    if (is_custom) return;
    const Shape table = name_ == "embedding_renorm" ? ShapeOf("self") : ShapeOf("weight");
    Require("indices", Below(table.empty() ? IntAt("num_weights") : table.front()));
    Require("offset2bag", Below(SizeAt(ShapeOf("grad"), 0)));
    Prefer("maximum_indices", Below(IntAt("num_weights")));
  }

  void IndicesAlongADimension() {
    const std::int64_t dim = IntAt("dim");
    if (Is({"take", "put"})) {
      Require("index", Below(Product(ShapeOf("self"))));
    } else if (name_ == "take_along_dim") {
      const bool is_flat = !node_.Argument("dim").integer();
      Require("indices", Below(is_flat ? Product(ShapeOf("self")) : SizeAt(ShapeOf("self"), dim)));
    } else if (Is({"index_select_backward", "value_selecting_reduction_backward"})) {
      for (const auto argument : {"index", "indices"}) {
        Require(argument, Below(SizeAt(OutputShape(), dim)));
      }
    } else if (Contains(name_, "max_pool") || Contains(name_, "max_unpool")) {
      const Shape plane = Contains(name_, "unpool") ? OutputShape() : ShapeOf("self");
      const std::size_t dims = Contains(name_, "3d") ? 3 : 2;
      Require("indices", Below(Product(plane.last(std::min(dims, plane.size())))));
    } else if (TensorAt("index") != nullptr && TensorAt("self") != nullptr &&
               node_.Argument("dim").integer()) {
      Require("index", Below(SizeAt(ShapeOf("self"), dim)));
    }
  }

  void AdvancedIndexing() {
    if (!Is({"index", "unsafe_index", "index_put", "index_put_impl", "unsafe_index_put"})) {
      return;
    }
    const Shape indexed = ShapeOf("self");
    std::int64_t dim = 0;
    std::int64_t untouched = Product(indexed);  // The elements that one set of indices selects.
    std::int64_t selected = 0;
    TensorList masks;
    for (const Value& item : node_.Argument("indices").items()) {
      const RecordedTensor* const index = item.tensor();
      if (index == nullptr || !index->is_defined()) {
        ++dim;
      } else if (IsMask(*index)) {
        masks.push_back(index);
        untouched = Ratio(untouched, index->numel());
        dim += std::ssize(index->shape());
      } else {
        const std::int64_t size = std::max<std::int64_t>(SizeAt(indexed, dim++), 1);
        Add(*index, {.bounds = Bounds{-size, size - 1}}, true);
        untouched = Ratio(untouched, size);
        if (index->numel() > 1) selected = SizeAt(index->shape(), -1);
      }
    }
    const bool assigns = TensorAt("values") != nullptr;
    const std::int64_t elements = Product(assigns ? ShapeOf("values") : OutputShape());
    // A value that is broadcast over the selection fits any mask.
    if (assigns && selected == 0 && masks.size() == 1 && elements > 0 && elements <= untouched) {
      return;
    }
    if (selected == 0) selected = Ratio(elements, untouched);
    for (const RecordedTensor* mask : masks) {
      Add(*mask, {.pattern = kNonZeroCount, .count = selected}, true);
    }
  }

  void Losses() {
    if (name_.starts_with("nll_loss") || name_.starts_with("multi_margin_loss") ||
        name_ == "cross_entropy_loss") {
      DataNeed classes = Below(SizeAt(ShapeOf("self"), ShapeOf("self").size() > 1 ? 1 : 0));
      classes.also_valid = node_.Argument("ignore_index").integer();
      Require("target", classes);
      Prefer("target", {.pattern = kProbability});
      Prefer("total_weight", {.pattern = kPositive});
    } else if (name_.starts_with("multilabel_margin_loss")) {
      DataNeed labels = Below(SizeAt(ShapeOf("self"), -1));
      labels.also_valid = -1;  // It ends a row.
      Require("target", labels);
      Require("is_target", {.pattern = kProbability});
    } else if (Is({"binary_cross_entropy", "binary_cross_entropy_backward"})) {
      for (const auto argument : {"self", "target"}) {
        Require(argument, {.pattern = kProbability});
      }
    }
  }

  void Masks() {
    const std::int64_t rows = SizeAt(OutputShape(), 0);
    if (Is({"nonzero", "nonzero_numpy", "argwhere"})) {
      Require("self", {.pattern = kNonZeroCount, .count = rows});
    } else if (name_ == "where" && node_.inputs.size() == 1) {
      Require("condition", {.pattern = kNonZeroCount, .count = rows});
    } else if (name_.starts_with("masked_select") || name_.starts_with("masked_scatter")) {
      const std::int64_t mask = Product(ShapeOf("mask"));
      const std::int64_t masked = BroadcastCount(MaskedShape(), ShapeOf("mask"));
      const std::int64_t copies = std::max<std::int64_t>(Ratio(masked, mask), 1);
      const Shape picked = TensorAt("source") != nullptr ? ShapeOf("source")
                           : TensorAt("grad") != nullptr ? ShapeOf("grad")
                                                         : OutputShape();
      Require("mask",
              {.pattern = kNonZeroCount, .count = std::min(Product(picked) / copies, mask)});
    } else if (name_ == "assert_async") {
      Require("self", {.pattern = kNonZeroCount, .count = 1});
    }
  }

  Shape MaskedShape() const {
    for (const auto argument : {"self", "input", "grad_output"}) {
      if (TensorAt(argument) != nullptr) return ShapeOf(argument);
    }
    return {};
  }

  void Counting() {
    const std::int64_t last = SizeAt(OutputShape(), -1);
    if (Is({"one_hot", "bincount"})) {
      DataNeed need = Below(last);
      if (std::max(IntAt("num_classes"), IntAt("minlength")) < last) need.pattern = kReachesMax;
      Require("self", need);
    } else if (Is({"unique", "unique2", "unique_dim", "unique_consecutive",
                   "unique_dim_consecutive"})) {
      const std::optional<std::int64_t> dim = node_.Argument("dim").integer();
      Require("self", {.pattern = name_.ends_with("consecutive") ? kRunCount : kDistinctCount,
                       .count = SizeAt(OutputShape(), dim.value_or(-1)),
                       .along = dim});
    } else if (name_ == "repeat_interleave" && TensorAt("repeats") != nullptr) {
      std::int64_t total = SizeAt(OutputShape(), IntAt("dim"));
      if (TensorAt("repeats")->numel() == 1 && TensorAt("self") != nullptr) {
        total = Ratio(Product(OutputShape()), Product(ShapeOf("self")));
      }
      Require("repeats", {.pattern = kSum, .count = total});
    } else if (name_.starts_with("segment_reduce")) {
      const std::int64_t rows = SizeAt(ShapeOf("data"), IntAt("axis"));
      Require("lengths", {.pattern = kSum, .count = rows, .along = -1});
      Require("offsets", {.pattern = kOffsetsToEnd, .bounds = Bounds{0, rows}, .along = -1});
    } else if (Is({"remainder", "fmod", "floor_divide"})) {
      Require("other", {.pattern = kNonZeroCount, .count = Product(ShapeOf("other"))});
    }
  }

  void Sequences() {
    const auto descending = [](std::int64_t first, std::int64_t total) {
      return DataNeed{.pattern = kDescendingSum, .bounds = Bounds{1, first}, .count = total};
    };
    if (name_ == "pack_padded_sequence") {
      Require("lengths", descending(SizeAt(OutputShape(1), 0), SizeAt(OutputShape(0), 0)));
    } else if (name_ == "pad_packed_sequence") {
      Require("batch_sizes", descending(SizeAt(OutputShape(1), 0), SizeAt(ShapeOf("data"), 0)));
    } else if (TensorAt("batch_sizes") != nullptr && TensorAt("data") != nullptr) {
      Require("batch_sizes", descending(SizeAt(OutputShape(1), 1), SizeAt(ShapeOf("data"), 0)));
    } else if (name_.starts_with("ctc_loss")) {
      const Shape targets = ShapeOf("targets");
      const std::int64_t frames = SizeAt(ShapeOf("log_probs"), 0);
      Require("targets", Below(SizeAt(ShapeOf("log_probs"), -1)));
      Require("input_lengths", {.bounds = Bounds{frames, frames}});
      // The recorded log_alpha has two entries for each label of the longest target, and one more.
      const std::int64_t longest =
          OutputShape(1).empty() ? SizeAt(targets, -1) : SizeAt(OutputShape(1), -1) / 2;
      Require("target_lengths",
              targets.size() == 1 ? DataNeed{.pattern = kSum, .count = targets.front()}
                                  : DataNeed{.pattern = kReachesMax, .bounds = Bounds{0, longest}});
    }
  }

  void SparseTensors() {
    const RecordedTensor* const self = TensorAt("self");
    if (self != nullptr && self->is_sparse() && Is({"indices", "values"})) {
      const Shape part = OutputShape();
      const bool is_indices = name_ == "indices";
      Require("self",
              {.pattern = kSparseEntries,
               .count = SizeAt(part, is_indices ? 1 : 0),
               .sparse_dims = is_indices ? SizeAt(part, 0)
                                         : std::ssize(self->shape()) - std::ssize(part) + 1});
    } else if (name_.starts_with("sparse_coo_tensor") && TensorAt("indices") != nullptr) {
      const Shape size = OutputShape();
      const auto dims =
          std::clamp<std::int64_t>(SizeAt(ShapeOf("indices"), 0), 0, std::ssize(size));
      if (dims == 0) return;
      // One bound serves all rows of the indices, so only where the rows agree is it a must.
      const auto [least, most] = std::ranges::minmax(size.first(dims));
      Add(*TensorAt("indices"), Below(least), least == most);
    }
  }

  void Floats() {
    if (Is({"sqrt", "rsqrt", "log", "log2", "log10", "log1p", "pow", "reciprocal", "lgamma"})) {
      Prefer("self", {.pattern = kPositive});
    } else if (Is({"multinomial", "poisson", "standard_gamma", "sample_dirichlet"})) {
      Require("self", {.pattern = kPositive});
    } else if (Is({"bernoulli", "logit"})) {
      Require(node_.name.ends_with('_') ? "p" : "self", {.pattern = kProbability});
    } else if (name_ == "cov") {
      Require("aweights", {.pattern = kPositive});
    } else if (name_ == "normal") {
      Require("std", {.pattern = kPositive});
    } else if (Is({"cholesky", "linalg_cholesky", "linalg_cholesky_ex"})) {
      Require("self", {.pattern = kPositiveDefinite});
    }
    for (const Parameter& parameter : node_.schema->arguments) {
      if (IsOneOf(parameter.name,
                  {"running_var", "exp_avg_sqs", "max_exp_avg_sqs", "state_sums", "state_steps"})) {
        Prefer(parameter.name, {.pattern = kPositive});
      }
    }
  }

  const Node& node_;
  std::string_view name_;  // Without its namespace and the marks of private and in-place forms.
  std::vector<InputNeed> needs_;
  std::unordered_map<const RecordedTensor*, std::size_t> positions_;  // Among the inputs.
};

}  // namespace

std::vector<InputNeed> NeedsOf(const Node& node) {
  return node.schema == nullptr ? std::vector<InputNeed>() : NeedFinder(node).Find();
}

}  // namespace et
