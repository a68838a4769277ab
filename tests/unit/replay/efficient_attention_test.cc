#include <ATen/ops/rand.h>

#include "et/replay/operators.h"
#include "et/testing/matchers.h"
#include "et/testing/trace_builder.h"

namespace et {
namespace {

// The CPU's kernel, behind the conditions that CUDA's efficient attention puts on its inputs.
class StrictAttention : public BoundOperator {
 public:
  StrictAttention(std::unique_ptr<BoundOperator> kernel, std::size_t query)
      : kernel_(std::move(kernel)), query_(query) {}

  void Call(std::span<const at::Tensor* const> inputs, std::vector<at::Tensor>& outputs) override {
    const at::Tensor& query = *inputs[query_];
    const at::Tensor& key = *inputs[query_ + 1];
    const at::Tensor& mask = *inputs.back();
    EXPECT_EQ(key.size(1), query.size(1));
    EXPECT_EQ(inputs[query_ + 2]->size(1), query.size(1));
    EXPECT_EQ(mask.sizes().vec(), (Dims{query.size(0), query.size(1), query.size(2), key.size(2)}));
    EXPECT_EQ(mask.stride(3), 1);
    for (int dim = 0; dim < 3; ++dim) EXPECT_EQ(mask.stride(dim) % 8, 0) << dim;
    kernel_->Call(inputs, outputs);
  }

 private:
  std::unique_ptr<BoundOperator> kernel_;
  std::size_t query_;
};

// The results of the call as it was recorded, which the fitted call must also give.
std::vector<at::Tensor> ExpectSameWhenFitted(std::string_view signature, std::size_t query,
                                             const std::vector<at::Tensor>& tensors,
                                             std::size_t result_count) {
  TraceBuilder builder;
  Args recorded;
  std::vector<const at::Tensor*> inputs;
  for (const at::Tensor& tensor : tensors) {
    recorded.emplace_back(builder.Tensor(tensor.sizes().vec()));
    inputs.push_back(&tensor);
  }
  recorded.insert(recorded.end() - 1, {0.0, false});
  const NodeId id = builder.Op(signature, recorded, Args(result_count, builder.Tensor({1})));
  const Trace trace = builder.Build();
  const Node& node = trace.nodes.at(IndexOfNode(trace.nodes, id));
  const CpuDevice device;

  std::vector<at::Tensor> expected;
  (*BindOperator(node, device))->Call(inputs, expected);
  std::vector<at::Tensor> actual;
  FitToEfficientAttention(node,
                          std::make_unique<StrictAttention>(*BindOperator(node, device), query))
      ->Call(inputs, actual);
  for (std::size_t i = 0; i < result_count; ++i) {
    EXPECT_EQ(actual.at(i).sizes(), expected.at(i).sizes()) << i;
    EXPECT_TRUE(actual[i].allclose(expected[i], 1e-3, 1e-4)) << i;
  }
  return expected;
}

TEST(EfficientAttention, GetsAWholeAlignedMaskAndAKeyHeadForEachQueryHead) {
  for (const std::int64_t key_heads : {4, 2}) {
    for (const Dims& shape : {Dims{2, 4, 5, 6}, Dims{2, 1, 5, 6}, Dims{2, 1, 1, 6}, Dims{5, 6}}) {
      SCOPED_TRACE(::testing::PrintToString(std::pair(key_heads, shape)));
      const at::Tensor query = at::rand({2, 4, 5, 8});
      const at::Tensor key = at::rand({2, key_heads, 6, 8});
      const at::Tensor value = at::rand({2, key_heads, 6, 8});
      const at::Tensor mask = at::rand(shape);
      const std::vector<at::Tensor> forward = ExpectSameWhenFitted(
          "aten::_scaled_dot_product_flash_attention_for_cpu(Tensor query, Tensor key, Tensor "
          "value, float dropout_p, bool is_causal, Tensor? attn_mask) -> (Tensor, Tensor)",
          0, {query, key, value, mask}, 2);
      ExpectSameWhenFitted(
          "aten::_scaled_dot_product_flash_attention_for_cpu_backward(Tensor grad_out, Tensor "
          "query, Tensor key, Tensor value, Tensor out, Tensor logsumexp, float dropout_p, bool "
          "is_causal, Tensor? attn_mask) -> (Tensor, Tensor, Tensor)",
          1, {at::rand(query.sizes()), query, key, value, forward[0], forward[1], mask}, 3);
    }
  }
}

}  // namespace
}  // namespace et
