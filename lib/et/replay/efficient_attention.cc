#include "et/replay/efficient_attention.h"

#include <algorithm>
#include <utility>

#include "et/ops/op_traits.h"

namespace et {
namespace {

// The dimensions of queries, keys and values.
enum AttentionDim : std::uint8_t { kBatchDim, kHeadDim, kTokenDim };

// The same values, in rows that each start at a multiple of 8 elements.
at::Tensor WithAlignedRows(const at::Tensor& mask) {
  constexpr std::int64_t kAlignment = 8;
  const std::int64_t width = mask.size(-1);
  if (mask.is_contiguous() && width % kAlignment == 0) return mask;
  std::vector<std::int64_t> padded = mask.sizes().vec();
  padded.back() = (width + kAlignment - 1) / kAlignment * kAlignment;
  return mask.new_empty(padded).narrow(-1, 0, width).copy_(mask);
}

class FittedAttention : public BoundOperator {
 public:
  FittedAttention(const Node& node, std::unique_ptr<BoundOperator> kernel)
      : kernel_(std::move(kernel)), is_backward_(IsBackward(node)) {
    const TensorList inputs = TensorsOf(node.inputs);
    const auto place_of = [&](std::string_view argument) {
      return std::ranges::find(inputs, node.Argument(argument).tensor()) - inputs.begin();
    };
    query_ = place_of("query");
    key_ = place_of("key");
    value_ = place_of("value");
    mask_ = place_of("attn_mask");
  }

  void Call(std::span<const at::Tensor* const> inputs, std::vector<at::Tensor>& outputs) override {
    std::vector<const at::Tensor*> fitted(inputs.begin(), inputs.end());
    const at::Tensor& query = *fitted.at(query_);
    at::Tensor key = *fitted.at(key_);
    at::Tensor value = *fitted.at(value_);
    const std::int64_t sharers =
        query.size(kHeadDim) / std::max(key.size(kHeadDim), std::int64_t{1});
    if (sharers > 1) {
      fitted[key_] = &(key = key.repeat_interleave(sharers, kHeadDim));
      fitted[value_] = &(value = value.repeat_interleave(sharers, kHeadDim));
    }
    at::Tensor mask = mask_ < inputs.size() ? *inputs[mask_] : at::Tensor();
    if (mask.defined()) {
      std::vector<std::int64_t> rows = mask.sizes().vec();
      if (!rows.empty()) rows.back() = key.size(kTokenDim);
      mask = WithAlignedRows(mask.expand(rows).to(query.scalar_type()))
                 .expand({query.size(kBatchDim), query.size(kHeadDim), query.size(kTokenDim), -1});
      fitted[mask_] = &mask;
    }
    kernel_->Call(fitted, outputs);
    if (!is_backward_ || sharers <= 1) return;
    // The gradients of the key and the value follow the query's.
    for (std::size_t i = 1; i < outputs.size(); ++i) {
      outputs[i] = outputs[i].unflatten(kHeadDim, {-1, sharers}).sum(kHeadDim + 1);
    }
  }

 private:
  std::unique_ptr<BoundOperator> kernel_;
  bool is_backward_;
  // Places among the node's tensors; past the last if it is None.
  std::size_t query_ = 0;
  std::size_t key_ = 0;
  std::size_t value_ = 0;
  std::size_t mask_ = 0;
};

}  // namespace

std::unique_ptr<BoundOperator> FitToEfficientAttention(const Node& node,
                                                       std::unique_ptr<BoundOperator> kernel) {
  return std::make_unique<FittedAttention>(node, std::move(kernel));
}

}  // namespace et
