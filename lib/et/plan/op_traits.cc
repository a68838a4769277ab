#include "et/plan/op_traits.h"

#include <algorithm>

#include "et/base/text.h"

namespace et {
namespace {

std::string_view AtenName(const Node& node) {
  constexpr std::string_view kPrefix = "aten::";
  return node.name.starts_with(kPrefix) ? node.name.substr(kPrefix.size()) : std::string_view();
}

bool ChangesOnlyMetadata(std::string_view name) {
  return name.ends_with('_') &&
         IsOneOf(name, {"detach_", "t_", "transpose_", "squeeze_", "unsqueeze_", "as_strided_",
                        "swapaxes_", "swapdims_", "requires_grad_", "resize_", "resize_as_", "set_",
                        "_coalesced_"});
}

bool OverwritesItsTarget(std::string_view name) {
  return IsOneOf(name, {"copy_", "fill_", "zero_", "normal_", "uniform_", "bernoulli_", "random_",
                        "exponential_", "_foreach_copy_", "_foreach_zero_"});
}

bool NeedsOnlyShapes(std::string_view name) {
  return name.ends_with("_like") || name.starts_with("new_") ||
         IsOneOf(name, {"size", "stride", "numel", "dim", "is_pinned", "is_same_size",
                        "result_type", "_has_compatible_shallow_copy_type"});
}

}  // namespace

bool OnlyAllocates(const Node& node) {
  const std::string_view name = AtenName(node);
  return name.starts_with("empty") || name.starts_with("new_empty") || name == "resize_" ||
         name == "resize_as_";
}

bool OnlyInitialises(const Node& node) {
  return OnlyAllocates(node) ||
         IsOneOf(AtenName(node), {"zeros", "zeros_like", "new_zeros", "zero_", "fill_", "ones",
                                  "ones_like", "new_ones", "full", "full_like", "new_full"});
}

bool SharesInputStorage(const Node& node, const RecordedTensor& tensor) {
  return node.HasInputIn(tensor.storage,
                         tensor.storage == 0 ? std::optional(tensor.id) : std::nullopt);
}

bool OnlyViews(const Node& node) {
  if (node.schema == nullptr) return false;
  if (ChangesOnlyMetadata(AtenName(node))) return true;
  if (std::ranges::any_of(node.schema->arguments, &Parameter::is_written)) return false;
  // The schema alone does not tell: reshape and to may copy, and _unsafe_view hides its aliasing.
  bool any = false;
  bool all = true;
  ForEachTensor(node.outputs, [&](const RecordedTensor& output) {
    any = true;
    all = all && SharesInputStorage(node, output);
  });
  return any && all && node.name.starts_with("aten::");
}

bool IsHint(const Node& node) {
  // set_ takes a storage that the trace cannot name. Its result is rebuilt where it is used.
  const bool sets_storage =
      node.name == "aten::set_" && node.Argument("source").is(Value::Kind::kOpaque);
  return sets_storage || node.name.ends_with("::_wrap_tensor_autograd") ||
         IsOneOf(node.name, {"aten::record_stream", "aten::retain_grad", "aten::requires_grad_",
                             "aten::set_data", "inductor::resize_storage_bytes_",
                             "fsdp::record_grad_output_stream"});
}

bool IsUnsafe(const Node& node) {
  const std::string& name = node.schema->name;
  return name.starts_with("prim::") || name.starts_with("debugprims::") ||
         name.starts_with("profiler::") || name.starts_with("symm_mem::") ||
         IsOneOf(name, {"aten::from_file", "aten::save", "aten::_print", "aten::warn",
                        "aten::manual_seed", "aten::set_grad_enabled", "aten::backward",
                        "aten::_backward", "aten::_cufft_set_plan_cache_max_size",
                        "aten::_cufft_clear_plan_cache"});
}

bool HasDataDependentShape(const Node& node) {
  const std::string_view name = AtenName(node);
  if (Contains(name, "unique") || name.starts_with("nonzero") || Contains(name, "_packed_") ||
      Contains(name, "_padded_") || Contains(name, "nested")) {
    return true;
  }
  const TensorList inputs = TensorsOf(node.inputs);
  if (std::ranges::any_of(inputs, &RecordedTensor::is_sparse)) return true;
  if (name == "where") return inputs.size() == 1;
  if (name == "index") {
    return std::ranges::any_of(
        TensorsOf(node.Argument("indices")),
        [](const RecordedTensor* index) { return index->layout->item_size == 1; });
  }
  return IsOneOf(name, {"argwhere", "masked_select", "bincount", "repeat_interleave", "one_hot",
                        "tensor_split", "_ctc_loss", "linalg_lstsq", "histogramdd"});
}

std::vector<Access> AccessesOf(const Node& node) {
  const std::string_view name = AtenName(node);
  const bool touches_nothing = OnlyViews(node) || NeedsOnlyShapes(name);
  std::vector<Access> accesses;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    Access access = touches_nothing ? Access::kNone : Access::kRead;
    if (!touches_nothing && node.schema != nullptr && i < node.schema->arguments.size()) {
      const Parameter& parameter = node.schema->arguments[i];
      if (parameter.is_written) {
        access =
            parameter.is_out() || OverwritesItsTarget(name) ? Access::kOverwrite : Access::kUpdate;
      } else if (parameter.name.starts_with("running_")) {
        access = Access::kUpdate;  // The batch norms' schemas do not own up to it.
      }
    }
    ForEachTensor(node.inputs.subspan(i, 1),
                  [&](const RecordedTensor&) { accesses.push_back(access); });
  }
  return accesses;
}

}  // namespace et
