#include <fmt/format.h>
#include <gmock/gmock.h>

#include <array>

#include "et/builder/build_program.h"
#include "et/ops/input_needs.h"
#include "et/ops/op_traits.h"
#include "et/plan/kernels.h"
#include "et/testing/trace_builder.h"

namespace et {
namespace {

using ::testing::ElementsAre;

class OperatorTest : public ::testing::Test {
 protected:
  TestTensor Floats(const Dims& shape) { return b_.Tensor(shape); }
  TestTensor Longs(const Dims& shape) { return b_.Tensor(shape, DType::kInt64); }
  TestTensor Mask(const Dims& shape) { return b_.Tensor(shape, DType::kBool); }
  static TestTensor Sparse(const Dims& shape) {
    return {.id = 9, .type_name = "float", .shape = shape};
  }

  // `call` is a signature without its result, and in aten unless it names a namespace.
  const Node& Recorded(const std::string& call, const Args& inputs, const Args& outputs = {}) {
    TraceBuilder alone;
    alone.Op((call.find("::") == std::string::npos ? "aten::" : "") + call + " -> Tensor", inputs,
             outputs);
    trace_ = alone.Build();
    return trace_.nodes.back();
  }

  // "input:pattern[min,max]=count" for each need, with a "?" where it is not required.
  std::string Needs(const std::string& call, const Args& inputs, const Args& outputs = {}) {
    constexpr auto kPatterns = std::to_array<std::string_view>(
        {"", "positive", "probability", "definite", "offsets", "offsets_to_end", "reaches_max",
         "nonzero", "distinct", "runs", "sum", "descending", "sparse"});
    std::string text;
    for (const auto& [input, need, is_required, is_local] :
         NeedsOf(Recorded(call, inputs, outputs))) {
      text += fmt::format("{}{}:{}", text.empty() ? "" : " ", input,
                          kPatterns.at(static_cast<std::size_t>(need.pattern)));
      if (need.bounds) text += fmt::format("[{},{}]", need.bounds->min, need.bounds->max);
      if (need.count != 0) text += fmt::format("={}", need.count);
      if (need.sparse_dims != 1) text += fmt::format("/{}", need.sparse_dims);
      if (need.also_valid) text += fmt::format("or{}", *need.also_valid);
      if (!is_required) text += '?';
    }
    return text;
  }

  std::int64_t Flops(const std::string& call, const Args& inputs, const Args& outputs = {}) {
    const NodeId id = Recorded(call, inputs, outputs).id;
    return CountFlops(*BuildProgram({trace_}), IndexOfNode(trace_.nodes, id));
  }

  TraceBuilder b_;
  Trace trace_;
};

using OperatorNeeds = OperatorTest;

TEST_F(OperatorNeeds, SuppressionGetsAsManyDistinctBoxesAsItKept) {
  const Node& node = Recorded("torchvision::nms(Tensor dets, Tensor scores, float iou_threshold)",
                              {Floats({3, 4}), Floats({3}), 0.5}, {Longs({2})});
  EXPECT_THAT(NeedsOf(node).at(0).need.values, ElementsAre(0, 0, 1, 1, 2, 0, 3, 1, 0, 0, 1, 1));
}

TEST_F(OperatorNeeds, EmbeddingIndicesStayInTheTableAndOffsetsInTheIndices) {
  const std::string bag =
      "embedding_bag(Tensor weight, Tensor indices, Tensor offsets, bool include_last_offset)";
  EXPECT_EQ(Needs(bag, {Floats({10, 2}), Longs({6}), Longs({3}), false}), "2:offsets[0,6] 1:[0,9]");
  EXPECT_EQ(Needs(bag, {Floats({10, 2}), Longs({6}), Longs({3}), true}),
            "2:offsets_to_end[0,6] 1:[0,9]");
  EXPECT_EQ(Needs("embedding_dense_backward(Tensor indices, SymInt num_weights)", {Longs({6}), 50}),
            "0:[0,49]");
  EXPECT_EQ(
      Needs("embedding_renorm_(Tensor(a!) self, Tensor indices)", {Floats({7, 2}), Longs({6})}),
      "1:[0,6]");
  EXPECT_EQ(Needs("fbgemm::lookup(Tensor indices, Tensor offsets)", {Longs({6}), Longs({3})}),
            "1:offsets_to_end[0,6]");
}

TEST_F(OperatorNeeds, AnIndexStaysInItsDimension) {
  const TestTensor self = Floats({3, 5});
  EXPECT_EQ(Needs("gather(Tensor self, int dim, Tensor index)", {self, -1, Longs({3, 2})}),
            "1:[0,4]");
  EXPECT_EQ(Needs("index_add_(Tensor(a!) self, int dim, Tensor index)", {self, 0, Longs({2})}),
            "1:[0,2]");
  EXPECT_EQ(Needs("take(Tensor self, Tensor index)", {self, Longs({2})}), "1:[0,14]");
  const std::string along = "take_along_dim(Tensor self, Tensor indices, int? dim)";
  EXPECT_EQ(Needs(along, {self, Longs({2}), Arg::None()}), "1:[0,14]");
  EXPECT_EQ(Needs(along, {self, Longs({3, 2}), 1}), "1:[0,4]");
  EXPECT_EQ(Needs("index_select_backward(int dim, Tensor index)", {1, Longs({2})}, {self}),
            "0:[0,4]");
  EXPECT_EQ(Needs("take(Tensor self, Tensor index)", {self, Longs({0})}), "");
  const std::string narrow = "narrow(Tensor(a) self, int dim, Tensor start, SymInt length)";
  EXPECT_EQ(Needs(narrow, {self, 1, Longs({}), 2}), "1:[0,3]");
}

TEST_F(OperatorNeeds, ValuesThatWouldBeRefusedOrSwitchWorkOffAreAvoided) {
  EXPECT_EQ(Needs("quantile(Tensor self, Tensor q)", {Floats({9}), Floats({3})}), "1:probability");
  EXPECT_EQ(Needs("_fused_adam_(Tensor? found_inf)", {Floats({})}), "0:nonzero");
  EXPECT_EQ(Needs("fbgemm::permute(Tensor lengths, Tensor values)", {Longs({2, 3}), Longs({40})}),
            "0:sum=40");
}

TEST_F(OperatorNeeds, PoolingIndicesStayInTheirPlane) {
  EXPECT_EQ(Needs("max_pool2d_with_indices_backward(Tensor self, Tensor indices)",
                  {Floats({2, 3, 4, 6}), Longs({2, 3, 2, 3})}),
            "1:[0,23]");
  EXPECT_EQ(Needs("max_unpool3d(Tensor self, Tensor indices)",
                  {Floats({1, 1, 2, 2}), Longs({1, 1, 2, 2})}, {Floats({1, 2, 4, 4})}),
            "1:[0,31]");
}

TEST_F(OperatorNeeds, AdvancedIndexingReproducesTheRecordedShape) {
  const std::string index = "index.Tensor(Tensor self, Tensor?[] indices)";
  const TestTensor self = Floats({6, 5});
  EXPECT_EQ(Needs(index, {self, Arg::Tensors({TestTensor(), Longs({2})})}, {Floats({6, 2})}),
            "2:[-5,4]");
  EXPECT_EQ(Needs(index, {self, Arg::Tensors({Mask({6})})}, {Floats({4, 5})}), "1:nonzero=4");
  EXPECT_EQ(Needs(index, {self, Arg::Tensors({Mask({6}), Longs({3})})}, {Floats({3})}),
            "2:[-5,4] 1:nonzero=3");
  const std::string put = "index_put_(Tensor(a!) self, Tensor?[] indices, Tensor values)";
  EXPECT_EQ(Needs(put, {self, Arg::Tensors({Mask({6})}), Floats({2, 5})}), "1:nonzero=2");
  EXPECT_EQ(Needs(put, {self, Arg::Tensors({Mask({6})}), Floats({})}), "");
}

TEST_F(OperatorNeeds, LossTargetsAreClassesOrProbabilities) {
  const std::string loss = "cross_entropy_loss(Tensor self, Tensor target, SymInt ignore_index)";
  EXPECT_EQ(Needs(loss, {Floats({8, 10}), Longs({8}), -100}), "1:[0,9]or-100");
  EXPECT_EQ(Needs(loss, {Floats({8, 10}), Floats({8, 10}), -100}), "1:probability?");
  EXPECT_EQ(Needs("nll_loss_backward(Tensor self, Tensor target, Tensor total_weight)",
                  {Floats({10}), Longs({}), Floats({})}),
            "1:[0,9] 2:positive?");
  EXPECT_EQ(
      Needs("multilabel_margin_loss(Tensor self, Tensor target)", {Floats({8, 3}), Longs({8, 3})}),
      "1:[0,2]or-1");
  EXPECT_EQ(Needs("cov(Tensor self, Tensor? aweights)", {Floats({2, 3}), Floats({3})}),
            "1:positive");
  EXPECT_EQ(Needs("binary_cross_entropy(Tensor self, Tensor target)", {Floats({8}), Floats({8})}),
            "0:probability 1:probability");
}

TEST_F(OperatorNeeds, MasksSelectAsManyAsWereRecorded) {
  EXPECT_EQ(Needs("nonzero(Tensor self)", {Floats({6, 5})}, {Longs({17, 2})}), "0:nonzero=17");
  EXPECT_EQ(Needs("where(Tensor condition)", {Mask({6})}, {Arg::Tensors({Longs({2})})}),
            "0:nonzero=2");
  EXPECT_EQ(
      Needs("masked_select(Tensor self, Tensor mask)", {Floats({6, 5}), Mask({5})}, {Floats({12})}),
      "1:nonzero=2");
  EXPECT_EQ(Needs("masked_select(Tensor self, Tensor mask)", {Floats({3, 1, 5}), Mask({4, 5})},
                  {Floats({12})}),
            "1:nonzero=4");
  EXPECT_EQ(Needs("masked_select_backward(Tensor grad, Tensor input, Tensor mask)",
                  {Floats({3}), Floats({5}), Mask({5})}),
            "2:nonzero=3");
  EXPECT_EQ(Needs("masked_scatter(Tensor self, Tensor mask, Tensor source)",
                  {Floats({5}), Mask({5}), Floats({9})}),
            "1:nonzero=5");
  EXPECT_EQ(Needs("_assert_async(Tensor self)", {Mask({})}), "0:nonzero=1");
}

TEST_F(OperatorNeeds, CountingOperatorsReachTheRecordedCount) {
  const std::string one_hot = "one_hot(Tensor self, int num_classes)";
  EXPECT_EQ(Needs(one_hot, {Longs({4}), 7}, {Longs({4, 7})}), "0:[0,6]");
  EXPECT_EQ(Needs(one_hot, {Longs({4}), -1}, {Longs({4, 7})}), "0:reaches_max[0,6]");
  EXPECT_EQ(Needs("_unique2(Tensor self)", {Longs({9})}, {Longs({4})}), "0:distinct=4");
  EXPECT_EQ(Needs("unique_consecutive(Tensor self)", {Longs({9})}, {Longs({4})}), "0:runs=4");
  const std::string repeat = "repeat_interleave(Tensor self, Tensor repeats, int? dim)";
  EXPECT_EQ(Needs(repeat, {Floats({2, 3}), Longs({3}), 1}, {Floats({2, 8})}), "1:sum=8");
  EXPECT_EQ(Needs(repeat, {Floats({2, 3}), Longs({1}), 1}, {Floats({2, 12})}), "1:sum=4");
  const std::string segments = "segment_reduce(Tensor data, Tensor? lengths, Tensor? offsets)";
  EXPECT_EQ(Needs(segments, {Floats({9}), Longs({3}), Arg::None()}), "1:sum=9");
  EXPECT_EQ(Needs(segments, {Floats({9}), Arg::None(), Longs({4})}), "1:offsets_to_end[0,9]");
  EXPECT_EQ(Needs("remainder(Tensor self, Tensor other)", {Longs({4}), Longs({4})}), "1:nonzero=4");
}

TEST_F(OperatorNeeds, PackedSequencesAddUpToTheirData) {
  const TestTensor data = Floats({11, 2});
  EXPECT_EQ(Needs("_pack_padded_sequence(Tensor input, Tensor lengths)",
                  {Floats({5, 3, 2}), Longs({3})}, {data, Longs({5})}),
            "1:descending[1,5]=11");
  EXPECT_EQ(Needs("_pad_packed_sequence(Tensor data, Tensor batch_sizes)", {data, Longs({5})},
                  {Floats({5, 3, 2}), Longs({3})}),
            "1:descending[1,3]=11");
  EXPECT_EQ(Needs("gru.data(Tensor data, Tensor batch_sizes)", {data, Longs({5})},
                  {data, Floats({1, 3, 2})}),
            "1:descending[1,3]=11");
}

TEST_F(OperatorNeeds, CtcLengthsFitTheFramesAndTheTargets) {
  const std::string ctc =
      "_ctc_loss(Tensor log_probs, Tensor targets, Tensor input_lengths, Tensor target_lengths)";
  EXPECT_EQ(Needs(ctc, {Floats({20, 2, 5}), Longs({2, 6}), Longs({2}), Longs({2})},
                  {Floats({2}), Floats({2, 20, 9})}),
            "1:[0,4] 2:[20,20] 3:reaches_max[0,4]");
  EXPECT_EQ(Needs(ctc, {Floats({20, 2, 5}), Longs({7}), Longs({2}), Longs({2})}),
            "1:[0,4] 2:[20,20] 3:sum=7");
}

TEST_F(OperatorNeeds, SparseTensorsHaveTheRecordedEntries) {
  EXPECT_EQ(Needs("_indices(Tensor self)", {Sparse({9, 4})}, {Longs({2, 6})}), "0:sparse=6/2");
  EXPECT_EQ(Needs("_values(Tensor self)", {Sparse({9, 4})}, {Floats({6, 4})}), "0:sparse=6");
  const std::string make = "_sparse_coo_tensor_unsafe(Tensor indices)";
  EXPECT_EQ(Needs(make, {Longs({1, 6})}, {Sparse({9, 4})}), "0:[0,8]");
  EXPECT_EQ(Needs(make, {Longs({2, 6})}, {Sparse({9, 4})}), "0:[0,3]?");
}

TEST_F(OperatorNeeds, FloatsStayInTheirFunctionsDomain) {
  const TestTensor x = Floats({3, 3});
  EXPECT_EQ(Needs("_foreach_sqrt_(Tensor(a!)[] self)", {Arg::Tensors({x, x})}),
            "0:positive? 1:positive?");
  EXPECT_EQ(Needs("multinomial(Tensor self)", {x}), "0:positive");
  EXPECT_EQ(Needs("bernoulli(Tensor self)", {x}), "0:probability");
  EXPECT_EQ(Needs("bernoulli_(Tensor(a!) self, Tensor p)", {x, x}), "1:probability");
  EXPECT_EQ(Needs("normal(Tensor mean, Tensor std)", {x, x}), "1:positive");
  EXPECT_EQ(Needs("linalg_cholesky_ex(Tensor self)", {x}), "0:definite");
  EXPECT_EQ(Needs("batch_norm(Tensor input, Tensor? running_var)", {x, x}), "1:positive?");
  EXPECT_EQ(Needs("relu(Tensor self)", {x}), "");
}

using FlopCount = OperatorTest;

TEST_F(FlopCount, IsTwoForEachMultiplyAddOfAProduct) {
  const TestTensor left = Floats({2, 3});
  const TestTensor right = Floats({3, 5});
  const TestTensor result = Floats({2, 5});
  EXPECT_EQ(Flops("mm(Tensor self, Tensor mat2)", {left, right}, {result}), 60);
  EXPECT_EQ(Flops("addmm(Tensor self, Tensor mat1, Tensor mat2)", {result, left, right}, {result}),
            60);
  EXPECT_EQ(Flops("linear(Tensor input, Tensor weight)", {left, Floats({5, 3})}, {result}), 60);
  EXPECT_EQ(Flops("baddbmm(Tensor self, Tensor batch1)", {result, Floats({4, 2, 3})},
                  {Floats({4, 2, 5})}),
            240);
  EXPECT_EQ(Flops("relu(Tensor self)", {left}, {left}), 0);
}

TEST_F(FlopCount, CoversInPlaceSummedAndRecurrentProducts) {
  const TestTensor result = Floats({2, 5});
  EXPECT_EQ(Flops("addmm_(Tensor(a!) self, Tensor mat1)", {result, Floats({2, 3})}, {result}), 60);
  EXPECT_EQ(Flops("addbmm(Tensor self, Tensor batch1, Tensor batch2)",
                  {result, Floats({4, 2, 3}), Floats({4, 3, 5})}, {result}),
            240);
  constexpr std::int64_t kLstm = std::int64_t{2} * 10 * 4 * 128 * (16 + 32);
  const TestTensor input = Floats({10, 4, 16});
  const TestTensors weights = {Floats({128, 16}), Floats({128, 32}), Floats({128})};
  EXPECT_EQ(Flops("mkldnn_rnn_layer(Tensor input, Tensor weight0, Tensor weight1)",
                  {input, weights[0], weights[1]}),
            kLstm);
  EXPECT_EQ(Flops("_cudnn_rnn_backward(Tensor input, Tensor[] weight, int stride)",
                  {input, Arg::Tensors(weights), 4}),
            2 * kLstm);
}

TEST_F(FlopCount, OfAConvolutionIsTheSameTransposedAndForEachGradient) {
  constexpr std::int64_t kFlops = std::int64_t{2} * 8 * 6 * 6 * 3 * 3 * 3;
  const TestTensor image = Floats({1, 3, 8, 8});
  const TestTensor weight = Floats({8, 3, 3, 3});
  const TestTensor features = Floats({1, 8, 6, 6});
  const std::string forward = "convolution(Tensor input, Tensor weight, bool transposed)";
  EXPECT_EQ(Flops(forward, {image, weight, false}, {features}), kFlops);
  EXPECT_EQ(Flops(forward, {features, weight, true}, {image}), kFlops);
  const std::string backward =
      "convolution_backward(Tensor grad_output, Tensor input, Tensor weight, bool[3] output_mask)";
  EXPECT_EQ(Flops(backward, {features, image, weight, Arg::List({true, true, true})}), 2 * kFlops);
  EXPECT_EQ(Flops(backward, {features, image, weight, Arg::List({false, true, true})}), kFlops);
}

TEST_F(FlopCount, OfAttentionIsTwoProductsForwardAndFiveBackward) {
  constexpr std::int64_t kProduct = std::int64_t{2} * 2 * 4 * 6 * 8;
  const Args inputs = {Floats({1, 2, 4, 8}), Floats({1, 2, 6, 8})};
  EXPECT_EQ(Flops("scaled_dot_product_attention(Tensor query, Tensor key)", inputs), 2 * kProduct);
  EXPECT_EQ(Flops("_scaled_dot_product_flash_attention_backward(Tensor query, Tensor key)", inputs),
            5 * kProduct);
}

TEST_F(FlopCount, TakesNestedProductsOnce) {
  const Args operands = {Floats({2, 3}), Floats({3, 5})};
  const NodeId outer = b_.BeginOp("aten::einsum(Tensor a, Tensor b) -> Tensor", operands);
  b_.BeginOp("aten::matmul(Tensor self, Tensor other) -> Tensor", operands);
  b_.Op("aten::mm(Tensor self, Tensor mat2) -> Tensor", operands, {Floats({2, 5})});
  b_.End({Floats({2, 5})});
  b_.End();
  trace_ = b_.Build();
  EXPECT_EQ(CountFlops(*BuildProgram({trace_}), IndexOfNode(trace_.nodes, outer)), 60);
}

using Traits = OperatorTest;

TEST_F(Traits, ALibrarysOperatorDoesNotGetThoseOfAtensNamesake) {
  const Args inputs = {Floats({5, 2}), Arg::Tensors({Longs({3})})};
  EXPECT_EQ(Needs("aten::index.Tensor(Tensor self, Tensor?[] indices)", inputs), "1:[-5,4]");
  EXPECT_EQ(Needs("mylib::index.Tensor(Tensor self, Tensor?[] indices)", inputs), "");
}

TEST_F(Traits, AccessesFollowTheSchemaAndItsKnownOmissions) {
  const TestTensor x = Floats({4});
  EXPECT_THAT(AccessesOf(Recorded("_foreach_add_(Tensor(a!)[] self, Tensor other)",
                                  {Arg::Tensors({x, x}), x})),
              ElementsAre(Access::kUpdate, Access::kUpdate, Access::kRead));
  EXPECT_THAT(AccessesOf(Recorded("neg.out(Tensor self, *, Tensor(a!) out)", {x, x})),
              ElementsAre(Access::kRead, Access::kOverwrite));
  EXPECT_THAT(AccessesOf(Recorded("copy_(Tensor(a!) self, Tensor src)", {x, x})),
              ElementsAre(Access::kOverwrite, Access::kRead));
  EXPECT_THAT(AccessesOf(Recorded("batch_norm(Tensor input, Tensor? running_mean)", {x, x})),
              ElementsAre(Access::kRead, Access::kUpdate));
  EXPECT_THAT(AccessesOf(Recorded("zeros_like(Tensor self)", {x})), ElementsAre(Access::kNone));
}

TEST_F(Traits, AReshapeIsAViewOnlyIfItDidNotCopy) {
  const TestTensor x = Floats({4});
  EXPECT_TRUE(OnlyViews(Recorded("reshape(Tensor(a) self)", {x}, {b_.View(x, {2, 2})})));
  EXPECT_FALSE(OnlyViews(Recorded("reshape(Tensor(a) self)", {x}, {Floats({2, 2})})));
  EXPECT_FALSE(OnlyViews(Recorded("relu_(Tensor(a!) self)", {x}, {x})));
}

TEST_F(Traits, ShapesDependOnDataForMasksButNotForIndices) {
  const TestTensor x = Floats({4});
  const std::string index = "index.Tensor(Tensor self, Tensor?[] indices)";
  EXPECT_TRUE(HasDataDependentShape(Recorded(index, {x, Arg::Tensors({Mask({4})})})));
  EXPECT_FALSE(HasDataDependentShape(Recorded(index, {x, Arg::Tensors({Longs({4})})})));
  EXPECT_TRUE(HasDataDependentShape(Recorded("where(Tensor condition)", {x})));
  EXPECT_FALSE(
      HasDataDependentShape(Recorded("where.self(Tensor c, Tensor a, Tensor b)", {x, x, x})));
  EXPECT_TRUE(HasDataDependentShape(Recorded("_unique2(Tensor self)", {x})));
  EXPECT_TRUE(HasDataDependentShape(Recorded("coalesce(Tensor self)", {Sparse({4})})));
  EXPECT_FALSE(HasDataDependentShape(Recorded("relu(Tensor self)", {x})));
}

}  // namespace
}  // namespace et
