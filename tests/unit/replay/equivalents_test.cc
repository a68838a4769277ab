#include <torch/library.h>

#include "added_code.h"
#include "et/ops/input_needs.h"
#include "et/rules/families.h"

namespace et {
namespace {

class FusedKernels : public AddedCodeTest {
 protected:
  TestTensor OnGpu(const Dims& shape, DType dtype = DType::kFloat32) {
    return trace_.Tensor(shape, dtype, "cuda:0");
  }

  // A function whose kernel fills buffers of these shapes, the first of which is then read.
  void Function(const std::string& name, const Args& inputs, const std::vector<Dims>& buffers) {
    trace_.BeginLabel(name, inputs, name.ends_with("Backward") ? 1 : 0);
    TestTensors made;
    for (const Dims& shape : buffers) {
      trace_.Op("aten::empty.memory_format(SymInt[] size) -> Tensor", {Arg::Ints(shape)},
                {made.emplace_back(OnGpu(shape))});
    }
    trace_.End();
    if (made.empty()) return;
    trace_.Op("aten::neg(Tensor self) -> Tensor", {made[0]}, {OnGpu(buffers[0])});
  }

  void AccumulateGrad(const TestTensor& gradient) {
    trace_.BeginLabel("torch::autograd::AccumulateGrad", {gradient}, 1);
    trace_.End();
  }

  void ExpectOnlyEquivalentsAreNamed(std::size_t count) {
    EXPECT_THAT(Reasons(), testing::IsEmpty());
    EXPECT_THAT(
        MessagesOfARun(),
        testing::AllOf(testing::SizeIs(count),
                       testing::Each(testing::HasSubstr("ran as PyTorch's own operators"))));
    EXPECT_EQ(AssumptionsOf(plan_)[Assumption::kEquivalent].size(), count);
  }
};

TEST_F(FusedKernels, LayerNormAndSoftmaxRunBothWays) {
  Function("FusedLayerNormAffineFunction", {OnGpu({2, 3, 8}), OnGpu({8}), OnGpu({8})},
           {{2, 3, 8}, {6}, {6}});
  Function("ScaledMaskedSoftmax", {OnGpu({2, 4, 4}), OnGpu({2, 4, 4}, DType::kBool)}, {{2, 4, 4}});
  Function("ScaledMaskedSoftmaxBackward", {OnGpu({2, 4, 4})}, {});
  Function("FusedLayerNormAffineFunctionBackward", {OnGpu({2, 3, 8})}, {{2, 3, 8}, {8}, {8}});
  EXPECT_THAT(Steps(), testing::StartsWith("empty FusedLayerNormAffineFunction empty empty neg"));
  EXPECT_EQ(plan_.steps[4].inputs[0], plan_.steps[1].outputs[0]);
  ExpectOnlyEquivalentsAreNamed(4);
}

TEST_F(FusedKernels, ALinearLayerHasItsFlops) {
  Function("_Linear", {OnGpu({16, 8}), OnGpu({2, 3, 8})}, {{6, 16}});
  Function("_LinearBackward", {OnGpu({2, 3, 16})}, {{6, 8}, {16, 8}});
  Steps();
  EXPECT_EQ(plan_.cost.flops, 3 * 2 * 6 * 8 * 16);
  ExpectOnlyEquivalentsAreNamed(2);
}

TEST_F(FusedKernels, ShapesThatDoNotFitAreStoodIn) {
  Function("_Linear", {OnGpu({16, 8}), OnGpu({2, 3, 8})}, {{12, 16}});
  EXPECT_EQ(Steps(), "empty neg");
  EXPECT_THAT(Reasons(), testing::ElementsAre(testing::HasSubstr("own kernel leaves no node")));
}

TEST_F(FusedKernels, ANamesakeMadeOfOperatorsIsNotCountedTwice) {
  const TestTensor x = OnGpu({4, 4});
  trace_.BeginLabel("_Linear", {x, x}, 0);
  trace_.Op("aten::empty.memory_format(SymInt[] size) -> Tensor", {Arg::Ints({4, 4})},
            {OnGpu({4, 4})});
  trace_.Op("aten::mm(Tensor self, Tensor mat2) -> Tensor", {x, x}, {OnGpu({4, 4})});
  trace_.End();
  EXPECT_EQ(Steps(), "empty mm");
}

TEST_F(FusedKernels, AdamUpdatesEachGradient) {
  AccumulateGrad(OnGpu({4, 4}));
  AccumulateGrad(OnGpu({4}));
  trace_.Label("Optimizer.step#FusedAdam.step");
  Steps();
  EXPECT_EQ(plan_.steps.size(), 2U);
  ExpectOnlyEquivalentsAreNamed(1);
}

TEST_F(FusedKernels, AdamIsStoodInWhereGradientsCannotBeToldApart) {
  const TestTensor placeholder = OnGpu({4, 4});
  AccumulateGrad(placeholder);
  AccumulateGrad(placeholder);
  trace_.Label("Optimizer.step#FusedAdam.step");
  EXPECT_EQ(Steps(), "");
  EXPECT_THAT(Reasons(), testing::ElementsAre(testing::HasSubstr("writes no weight")));
}

class FbgemmTables : public FusedKernels {
 protected:
  // Three tables of 8 columns and 100 rows, and a batch of 5.
  NodeId Lookup() {
    return trace_.Op(
        "fbgemm::split_embedding_codegen_lookup_adagrad_function(Tensor dev_weights, "
        "Tensor weights_placements, Tensor weights_offsets, Tensor D_offsets, int total_D, "
        "Tensor hash_size_cumsum, Tensor indices, Tensor offsets, Tensor momentum1_dev, "
        "Tensor momentum1_offsets) -> Tensor",
        {OnGpu({2400}), OnGpu({3}, DType::kInt32), Longs(3), OnGpu({4}, DType::kInt32), 24,
         Longs(4), Longs(40), Longs(16), OnGpu({300}), Longs(3)},
        {OnGpu({5, 24})});
  }
  TestTensor Longs(std::int64_t count) { return OnGpu({count}, DType::kInt64); }
};

TEST_F(FbgemmTables, RunBothWaysWithoutTheLibrary) {
  trace_.Op(
      "fbgemm::permute_2D_sparse_data(Tensor permute, Tensor lengths, Tensor values) -> (Tensor, "
      "Tensor)",
      {OnGpu({3}, DType::kInt32), OnGpu({3, 5}, DType::kInt64), Longs(40)},
      {OnGpu({3, 5}, DType::kInt64), Longs(40)});
  trace_.Op("fbgemm::bounds_check_indices(Tensor(a!) indices, Tensor(b!) offsets) -> ()",
            {Longs(40), Longs(16)});
  Lookup();
  trace_.BeginLabel("torch::autograd::CppNode<SplitLookupFunction_adagrad_Op>", {OnGpu({5, 24})},
                    1);
  trace_.End();
  Steps();
  ExpectOnlyEquivalentsAreNamed(4);
}

// The schema says that the lookup writes its tables, which only its backward pass does.
TEST_F(FbgemmTables, RunTheLibrarysOwnKernelWhereItIsLoaded) {
  const TestTensor result = OnGpu({5, 24});
  const TestTensor indices = Longs(40);
  trace_.BeginOp(
      "fbgemm::split_embedding_codegen_lookup_sgd_function_pt2(Tensor(a!) weights, Tensor indices, "
      "Tensor offsets) -> Tensor",
      {OnGpu({2400}), indices, Longs(16)});
  trace_.Op("tables::forward(Tensor indices) -> Tensor", {indices}, {result});
  trace_.End({result});
  EXPECT_EQ(Steps(), "split_embedding_codegen_lookup_sgd_function_pt2");
  EXPECT_TRUE(AssumptionsOf(plan_).contains(Assumption::kEquivalent));

  torch::Library library(torch::Library::DEF, "tables", std::nullopt, __FILE__, __LINE__);
  library.def("forward", [](const at::Tensor& given) { return given; });
  EXPECT_EQ(Steps(), "forward");
  EXPECT_THAT(AssumptionsOf(plan_), testing::IsEmpty());
}

TEST_F(FbgemmTables, GetALayoutThatFitsTheirSizes) {
  const NodeId lookup = Lookup();
  const Trace trace = trace_.Build();
  std::map<std::size_t, DataNeed> needs;
  for (const InputNeed& need : NeedsOf(trace.nodes[IndexOfNode(trace.nodes, lookup)])) {
    needs[need.input] = need.need;
  }
  using testing::ElementsAre;
  EXPECT_THAT(needs[1].values, ElementsAre(0, 0, 0));
  EXPECT_THAT(needs[2].values, ElementsAre(0, 800, 1600));
  EXPECT_THAT(needs[3].values, ElementsAre(0, 8, 16, 24));
  EXPECT_THAT(needs[4].values, ElementsAre(0, 100, 200, 300));
  EXPECT_EQ(needs[5].bounds, (Bounds{0, 99}));
  EXPECT_EQ(needs[6].bounds, (Bounds{0, 40}));
  EXPECT_THAT(needs[8].values, ElementsAre(0, 100, 200));  // One state for each row.
}

TEST_F(FbgemmTables, PermutedFeaturesFillTheResult) {
  const NodeId permute = trace_.Op(
      "fbgemm::permute_2D_sparse_data(Tensor permute, Tensor lengths, Tensor values) -> (Tensor, "
      "Tensor)",
      {OnGpu({2}, DType::kInt32), OnGpu({3, 2}, DType::kInt64), Longs(40)},
      {OnGpu({2, 2}, DType::kInt64), Longs(9)});
  const Trace trace = trace_.Build();
  const std::vector<InputNeed> needs = NeedsOf(trace.nodes[IndexOfNode(trace.nodes, permute)]);
  EXPECT_THAT(needs.at(0).need.values, testing::ElementsAre(0, 1));
  EXPECT_THAT(needs.at(1).need.values, testing::ElementsAre(3, 2, 2, 2, 0, 0));
}

TEST_F(FusedKernels, PackedWeightsHaveTheRecordedShape) {
  trace_.Op(
      "quantized::linear_dynamic(Tensor X, "
      "__torch__.torch.classes.quantized.LinearPackedParamsBase "
      "W_prepack, bool reduce_range=False) -> Tensor Y",
      {trace_.Tensor({4, 8}), Arg::Opaque(), true}, {trace_.Tensor({4, 16})});
  EXPECT_EQ(Steps(), "linear_dynamic");
  EXPECT_EQ(plan_.cost.flops, 2 * 4 * 8 * 16);
  EXPECT_THAT(MessagesOfARun(), testing::IsEmpty());
}

}  // namespace
}  // namespace et
