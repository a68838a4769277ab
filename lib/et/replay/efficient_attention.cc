#include "et/replay/operators.h"

#include <algorithm>
#include <map>
#include <utility>

#include "et/ops/op_traits.h"
#include "et/replay/output_check.h"

namespace et {
namespace {

// The dimensions of queries, keys and values.
enum AttentionDim : std::uint8_t { kBatchDim, kHeadDim, kTokenDim };

// Returns `tensor` or a padded copy, so that each row starts at a multiple of `alignment` elements.
at::Tensor WithAlignedRows(const at::Tensor& tensor, std::int64_t alignment) {
  const auto is_aligned = [&](std::int64_t stride) { return stride % alignment == 0; };
  if (tensor.stride(-1) == 1 &&
      std::ranges::all_of(tensor.strides().slice(0, tensor.dim() - 1), is_aligned)) {
    return tensor;
  }
  const std::int64_t width = tensor.size(-1);
  std::vector<std::int64_t> padded = tensor.sizes().vec();
  padded.back() = (width + alignment - 1) / alignment * alignment;
  return tensor.new_zeros(padded).narrow(-1, 0, width).copy_(tensor);
}

// Views `result` with the recorded strides. That permutes its elements, which is harmless because
// they come from generated data, and it avoids a copy.
at::Tensor InRecordedLayout(const at::Tensor& result, const RecordedTensor& recorded) {
  const bool can_be_viewed = HasShapeAndType(result, recorded) &&
                             result.is_non_overlapping_and_dense() &&
                             recorded.layout->Span() == recorded.numel();
  return can_be_viewed ? result.as_strided(result.sizes(), recorded.layout->StridesOrContiguous())
                       : result;
}

class FittedAttention : public BoundOperator {
 public:
  FittedAttention(const Node& node, std::unique_ptr<BoundOperator> kernel)
      : kernel_(std::move(kernel)),
        is_backward_(IsBackward(node)),
        results_(TensorsOf(node.outputs)) {
    const TensorList inputs = TensorsOf(node.inputs);
    const auto place_of = [&](std::string_view argument) {
      return std::ranges::find(inputs, node.Argument(argument).tensor()) - inputs.begin();
    };
    query_ = place_of("query");
    key_ = place_of("key");
    value_ = place_of("value");
    mask_ = place_of("attn_mask");
    result_ = place_of("out");
    log_sum_ = place_of("logsumexp");
  }

  void Call(std::span<const at::Tensor* const> inputs, std::vector<at::Tensor>& outputs) override {
    std::vector<const at::Tensor*> fitted(inputs.begin(), inputs.end());
    const std::int64_t group_size = fitted.at(query_)->size(kHeadDim) /
                                    std::max(fitted.at(key_)->size(kHeadDim), std::int64_t{1});
    Copies copies = std::exchange(copies_, {});
    std::map<std::size_t, at::Tensor> own;
    const auto fit = [&](std::size_t place, const auto& fitting) {
      if (place >= inputs.size() || inputs[place] == nullptr) return;
      at::Tensor& tensor = own[place];
      tensor = copies.contains(place) ? copies[place] : fitting(*inputs[place]);
      if (!tensor.is_alias_of(*inputs[place])) copies[place] = tensor;
      fitted[place] = &tensor;
    };
    for (const std::size_t place : {key_, value_}) {
      fit(place, [&](const at::Tensor& heads) {
        return group_size > 1 ? heads.repeat_interleave(group_size, kHeadDim) : heads;
      });
    }
    fit(mask_,
        [&](const at::Tensor& mask) { return FitMask(mask, *inputs[query_], *inputs[key_]); });
    // Pad the rows of a generated logsumexp to a multiple of 32 elements, as CUDA's forward does.
    fit(log_sum_, [](const at::Tensor& sums) { return WithAlignedRows(sums, 32); });
    fit(result_, [](const at::Tensor& result) {
      return result.transpose(kHeadDim, kTokenDim).contiguous().transpose(kHeadDim, kTokenDim);
    });
    kernel_->Call(fitted, outputs);
    // The fake tensors on which a graph is traced must not reach a later call.
    if (!inputs[query_]->unsafeGetTensorImpl()->is_python_dispatch()) copies_ = std::move(copies);
    for (std::size_t i = 0; i < (is_backward_ ? outputs.size() : 1); ++i) {
      // Sum the key and value gradients (the outputs after the first) over each group of query
      // heads. This is not extra work, as any grouped-query kernel does it.
      if (i > 0 && group_size > 1) {
        outputs[i] = outputs[i].unflatten(kHeadDim, {-1, group_size}).sum(kHeadDim + 1);
      }
      outputs[i] = InRecordedLayout(outputs[i], *results_.at(i));
    }
  }

 private:
  using Copies = std::map<std::size_t, at::Tensor>;

  static at::Tensor FitMask(const at::Tensor& mask, const at::Tensor& query,
                            const at::Tensor& key) {
    std::vector<std::int64_t> rows = mask.sizes().vec();
    rows.resize(std::max<std::size_t>(rows.size(), 1));
    rows.back() = key.size(kTokenDim);
    return WithAlignedRows(mask.expand(rows).to(query.scalar_type()), 8)
        .expand({query.size(kBatchDim), query.size(kHeadDim), query.size(kTokenDim), -1});
  }

  std::unique_ptr<BoundOperator> kernel_;
  bool is_backward_;
  TensorList results_;
  // Indices into the node's input tensors; past the end if the node lacks that argument.
  std::size_t query_ = 0;
  std::size_t key_ = 0;
  std::size_t value_ = 0;
  std::size_t mask_ = 0;
  std::size_t result_ = 0;
  std::size_t log_sum_ = 0;
  Copies copies_;  // Inputs copied for the kernel. Reused, as every pass computes the same.
};

}  // namespace

std::unique_ptr<BoundOperator> FitToEfficientAttention(const Node& node,
                                                       std::unique_ptr<BoundOperator> kernel) {
  return std::make_unique<FittedAttention>(node, std::move(kernel));
}

}  // namespace et
