
#include <algorithm>
#include <cmath>

#include "et/builder/build_program.h"
#include "et/replay/executor.h"
#include "et/testing/matchers.h"
#include "unit/replay/allocation_counter.h"
#include "unit/replay/replaying.h"

namespace et {
namespace {

using ::testing::_;
using ::testing::AllOf;
using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr std::string_view kMm = "aten::mm(Tensor self, Tensor mat2) -> Tensor";
constexpr std::string_view kNonzero = "aten::nonzero(Tensor self) -> Tensor";

TEST_F(Replaying, FreesEachOutputAtItsLastUse) {
  constexpr std::int64_t kBytes = 4000;
  Neg(Neg(Neg(Neg(Neg(builder_.Tensor({kBytes / 4}))))));
  MakePlan();
  Start(0, /*verifies=*/false);
  executor_->Prepare();
  const AllocationCounter allocations;
  ASSERT_TRUE(executor_->RunPass());
  EXPECT_EQ(allocations.count(), 5);
  EXPECT_EQ(allocations.peak_bytes(), 2 * kBytes);
  EXPECT_EQ(allocations.live_bytes(), 0);
  EXPECT_EQ(executor_->Summarize().memory.predicted, 3 * kBytes);
}

TEST_F(Replaying, ATimedPassAllocatesOnlyItsOperatorsResults) {
  TestTensor tensor = builder_.Tensor({1000});
  for (int i = 0; i < 50; ++i) tensor = Neg(tensor);
  Replay();
  executor_->Prepare();
  const AllocationCounter allocations;
  ASSERT_TRUE(executor_->RunPass());
  EXPECT_EQ(allocations.count(), 50);
}

TEST_F(Replaying, MemoryStaysFlatOverManyPasses) {
  AllReduce(Neg(builder_.Tensor({1000})));
  const AllocationCounter allocations;
  Replay({.recycle_storages = true});
  const std::int64_t live = allocations.live_bytes();
  for (int pass = 0; pass < 100; ++pass) ASSERT_TRUE(RunPass());
  EXPECT_EQ(allocations.live_bytes(), live);
}

TEST_F(Replaying, RecyclingKeepsNoLargeInputBetweenPasses) {
  Neg(builder_.Tensor({1'000'000}));
  for (const bool recycles : {false, true}) {
    MakePlan({.recycle_storages = recycles});
    Start();
    const AllocationCounter allocations;
    ASSERT_TRUE(RunPass());
    // What may stay is the short block of data from which the input is filled again.
    EXPECT_NEAR(allocations.live_bytes(), recycles ? 0 : 4'000'000, 64 << 10);
  }
}

TEST_F(Replaying, WaitsForEachCallAtTheFirstUseOfItsResultOrAtTheEnd) {
  const TestTensors buckets = {Full({2}, 1), Full({3}, 2), Full({4}, 3)};
  const NodeId first = AllReduce(buckets[0], /*is_async=*/true);
  const NodeId second = AllReduce(buckets[1], /*is_async=*/true);
  Neg(buckets[1]);
  const NodeId blocking = AllReduce(buckets[2]);
  MakePlan();
  Start();
  const ::testing::InSequence in_order;
  EXPECT_CALL(backend_, Launch(IsCallOf(first), _));
  EXPECT_CALL(backend_, Launch(IsCallOf(second), _));
  EXPECT_CALL(backend_, Wait(IsCallOf(second), _));
  EXPECT_CALL(backend_, Launch(IsCallOf(blocking), _));
  EXPECT_CALL(backend_, Wait(IsCallOf(blocking), _));
  EXPECT_CALL(backend_, Wait(IsCallOf(first), _));
  EXPECT_TRUE(RunPass());
}

TEST_F(Replaying, ACallCarriesWhatComputeWroteAndTheNextOperatorReadsItsResult) {
  const TestTensor gradient = Neg(Full({2}, 3));
  const NodeId reduce = AllReduce(gradient, /*is_async=*/true);
  AllReduce(Neg(gradient));
  ON_CALL(backend_, Wait(IsCallOf(reduce), _))
      .WillByDefault([](const PreparedComm&, const IoTensors& tensors) {
        EXPECT_THAT(Elements(tensors.inputs[0]), ElementsAre(-3, -3));
        tensors.outputs[0].fill_(7);
        return Ok();
      });
  const RankResult result = Replay();
  EXPECT_THAT(seen_, ElementsAre(ElementsAre(-7, -7), ElementsAre(-7, -7)));
  EXPECT_THAT(result.findings, IsEmpty());
  EXPECT_THAT(result.evidence.executed, ElementsAre(_, _, reduce, last_neg_, _));
  EXPECT_THAT(result.evidence.digests.at(0).sent.at(1).samples, ElementsAre(-3, -3));
  EXPECT_THAT(result.evidence.digests.at(0).received.at(1).samples, ElementsAre(7, 7));
  EXPECT_EQ(result.evidence.checksums.back().sum, -14);
}

TEST_F(Replaying, EachModeRunsOnlyItsPart) {
  const NodeId reduce = AllReduce(Neg(builder_.Tensor({2})));
  EXPECT_THAT(Replay({Mode::kCompute}).evidence.executed, ElementsAre(last_neg_));
  EXPECT_THAT(seen_, IsEmpty());
  EXPECT_THAT(Replay({Mode::kComm}).evidence.executed, ElementsAre(reduce));
}

TEST_F(Replaying, AFailedWaitEndsThePassAtItsNode) {
  const NodeId reduce = AllReduce(builder_.Tensor({2}));
  AllReduce(builder_.Tensor({3}));
  MakePlan();
  Start();
  EXPECT_CALL(backend_, Launch).Times(1);
  EXPECT_CALL(backend_, Wait).WillOnce(::testing::Return(Status(TraceError("timed out"))));
  EXPECT_FALSE(RunPass());
  EXPECT_THAT(
      executor_->Summarize().findings,
      ElementsAre(AllOf(IsFinding("REPLAY-016", "all_reduce of float32[2] failed: timed out"),
                        IsAt(std::nullopt, reduce))));
  EXPECT_EQ(progress_.place().node, reduce);
  EXPECT_TRUE(progress_.waits());
}

TEST_F(Replaying, AFailedLaunchIsNotWaitedFor) {
  AllReduce(builder_.Tensor({2}));
  MakePlan();
  Start();
  EXPECT_CALL(backend_, Launch).WillOnce([] { return TraceError("no route"); });
  EXPECT_CALL(backend_, Wait).Times(0);
  EXPECT_FALSE(RunPass());
  EXPECT_THAT(executor_->Summarize().findings,
              ElementsAre(IsFinding("REPLAY-016", HasSubstr("no route"))));
}

TEST_F(Replaying, EveryPassComputesTheSameFromItsSeed) {
  const TestTensor weights = builder_.Tensor({100});
  const TestTensor noise = builder_.Tensor({100});
  builder_.Op("aten::rand_like(Tensor self) -> Tensor", {weights}, {noise});
  builder_.Op("aten::add_.Tensor(Tensor(a!) self, Tensor other) -> Tensor(a!)", {weights, noise},
              {weights});
  AllReduce(weights);
  Replay();
  Replay({.recycle_storages = true});
  ASSERT_EQ(seen_.size(), 4U);
  EXPECT_THAT(seen_, Each(seen_[0]));
  Start(/*seed=*/1);
  ASSERT_TRUE(RunPass());
  EXPECT_NE(seen_.back(), seen_[0]);
}

TEST_F(Replaying, FillsAnAllocationThatIsReadUnwritten) {
  const TestTensor empty = builder_.Tensor({16}, DType::kInt64);
  builder_.Op("aten::empty.memory_format(SymInt[] size, *, ScalarType? dtype) -> Tensor",
              {Arg::Ints({16}), 4}, {empty});
  AllReduce(Neg(empty));
  Replay();
  EXPECT_THAT(seen_, ElementsAre(Each(-1), Each(-1)));
}

TEST_F(Replaying, APythonNumberTakesNoPartInTypePromotion) {
  builder_.Op("aten::mul.Tensor(Tensor self, Tensor other) -> Tensor",
              {builder_.Tensor({}), builder_.Tensor({}, DType::kFloat64)}, {builder_.Tensor({})});
  EXPECT_THAT(Replay().findings, IsEmpty());
}

TEST_F(Replaying, GeneratesInputsThatHaveNoStorage) {
  TestTensor sparse = builder_.Tensor({5, 2}, DType::kFloat32, "");
  sparse.storage = 0;
  sparse.strides = {0, 0};
  builder_.Op("aten::to_dense(Tensor self) -> Tensor", {sparse}, {builder_.Tensor({5, 2})});
  Neg(builder_.Tensor({0, 3}));
  const RankResult result = Replay();
  EXPECT_THAT(result.findings, IsEmpty());
  EXPECT_EQ(result.evidence.run_as_recorded.size(), 2U);
}

TEST_F(Replaying, DoesNotTakeAWrapperWithoutStorageForASparseTensor) {
  TestTensor wrapper = builder_.Tensor({5, 2}, DType::kFloat32, "");
  wrapper.storage = 0;
  builder_.Op(kNeg, {wrapper}, {builder_.Tensor({5, 2})});
  EXPECT_THAT(Replay().findings, ElementsAre(IsFinding("REPLAY-004", HasSubstr("wrappers"))));
}

TEST_F(Replaying, CountsNaNsButNotInfinities) {
  constexpr std::string_view kLog = "aten::log(Tensor self) -> Tensor";
  builder_.Op(kLog, {Full({2}, 0)}, {builder_.Tensor({2})});
  builder_.Op(kLog, {Full({3}, -1)}, {builder_.Tensor({3})});
  EXPECT_EQ(Replay().evidence.non_finite_outputs, 3);
}

TEST_F(Replaying, ReportsAWrongShapeAndGoesOnWithTheRecordedOne) {
  const TestTensor recorded = builder_.Tensor({5});
  const NodeId node = builder_.Op(kNeg, {builder_.Tensor({4})}, {recorded});
  Neg(recorded);
  const RankResult result = Replay();
  EXPECT_THAT(result.findings,
              ElementsAre(AllOf(
                  IsFinding("REPLAY-001", HasSubstr("as float32[5] but replayed as float32[4]")),
                  IsAt(std::nullopt, node))));
  EXPECT_THAT(result.evidence.run_as_recorded, Contains(last_neg_));
}

TEST_F(Replaying, ReportsAWrongDTypeAndKeepsTheValues) {
  const TestTensor recorded = builder_.Tensor({2}, DType::kInt32);
  builder_.Op(kNeg, {Full({2}, 3)}, {recorded});
  AllReduce(Neg(recorded));
  EXPECT_THAT(Replay().findings,
              ElementsAre(IsFinding("REPLAY-001", HasSubstr("int32[2] but replayed as float32"))));
  EXPECT_THAT(seen_, ElementsAre(Each(3), Each(3)));
}

TEST_F(Replaying, ReportsWrongStridesAndGoesOnWithTheRecordedOnes) {
  const TestTensor recorded = builder_.View(builder_.Tensor({6}), {2, 3}, 0, {1, 2});
  builder_.Op(kNeg, {Full({2, 3}, 3)}, {recorded});
  AllReduce(recorded);
  EXPECT_CALL(backend_, Wait).Times(2).WillRepeatedly([](const auto&, const IoTensors& tensors) {
    EXPECT_THAT(tensors.inputs[0].strides(), ElementsAre(1, 2));
    EXPECT_THAT(Elements(tensors.inputs[0]), Each(-3));
    return Ok();
  });
  EXPECT_THAT(Replay().findings,
              ElementsAre(IsFinding("REPLAY-010", HasSubstr("[1, 2] but replayed with [3, 1]"))));
}

TEST_F(Replaying, AnotherDeviceMayDifferInLayoutDTypeAndSavedStateButNotInShape) {
  const auto on_gpu = [&](const Dims& shape, DType dtype = DType::kFloat32) {
    return builder_.Tensor(shape, dtype, "cuda:0");
  };
  builder_.Op(kNeg, {on_gpu({2, 3})}, {builder_.View(on_gpu({6}), {2, 3}, 0, {1, 2})});
  builder_.Op(kNeg, {on_gpu({2, 3})}, {builder_.View(on_gpu({3}), {2, 3}, 0, {0, 1})});
  builder_.Op(kNeg, {on_gpu({2})}, {on_gpu({2}, DType::kFloat16)});
  const TestTensor buffer = on_gpu({0});
  builder_.Op("aten::log_sigmoid_forward(Tensor self) -> (Tensor, Tensor, Tensor)", {on_gpu({2})},
              {on_gpu({2}), buffer, on_gpu({7})});
  EXPECT_THAT(Replay().findings, IsEmpty());

  builder_.Op("aten::sum(Tensor self) -> Tensor", {buffer}, {on_gpu({9})});
  const RankResult result = Replay();
  EXPECT_THAT(result.findings, ElementsAre(IsFinding("REPLAY-001", HasSubstr("float32[9]"))));
  EXPECT_EQ(result.evidence.run_as_recorded.size(), 4U)
      << "the sum gets the CPU's form of the buffer";
}

TEST_F(Replaying, AFailingOperatorIsReportedAndStoodIn) {
  const TestTensor product = builder_.Tensor({2, 5});
  const NodeId node =
      builder_.Op(kMm, {builder_.Tensor({2, 3}), builder_.Tensor({4, 5})}, {product});
  Neg(product);
  const RankResult result = Replay();
  EXPECT_THAT(result.findings,
              ElementsAre(AllOf(IsFinding("REPLAY-003", HasSubstr("float32[2, 3], float32[4, 5]")),
                                IsAt(std::nullopt, node)),
                          IsFinding("REPLAY-004", HasSubstr("cannot be multiplied"))));
  EXPECT_THAT(result.evidence.executed, ElementsAre(last_neg_));
  EXPECT_EQ(result.account.operators[NodeClass::kStoodIn], 1);
  EXPECT_EQ(result.account.operators.replayed(), 1);
}

TEST_F(Replaying, AKernelThatThisMachineLacksIsNoFaultOfTheTrace) {
  Neg(builder_.Tensor({2}, DType::kFloat8E5M2));
  EXPECT_THAT(Replay().findings, ElementsAre(IsFinding("REPLAY-004", HasSubstr("failed here"))));
}

TEST_F(Replaying, AStandInKeepsTheAliasesOfItsOperator) {
  const TestTensor base = Full({4}, 3);
  const TestTensor view = builder_.View(base, {2}, 1);
  builder_.Op("custom::scale_(Tensor(a!) self) -> Tensor(a!)", {base}, {base});
  builder_.Op("aten::alias(Tensor(a) self) -> Tensor(a)", {base}, {view});
  AllReduce(view);
  EXPECT_THAT(Replay({.skipped = {"aten::alias"}}).findings,
              ElementsAre(IsFinding("REPLAY-004", HasSubstr("its library is not loaded")),
                          IsFinding("REPLAY-005", "aten::alias was skipped")));
  EXPECT_THAT(seen_, ElementsAre(ElementsAre(3, 3), ElementsAre(3, 3)));
}

TEST_F(Replaying, SubstitutesAComputedIndexOnlyIfItIsInvalid) {
  const auto look_up = [&](int index) {
    return builder_.Op("aten::embedding(Tensor weight, Tensor indices) -> Tensor",
                       {builder_.Tensor({10, 3}), Full({4}, index, DType::kInt64)},
                       {builder_.Tensor({4, 3})});
  };
  look_up(9);
  const NodeId past_the_table = look_up(10);
  const RankResult result = Replay();
  EXPECT_THAT(result.findings, IsEmpty());
  EXPECT_THAT(result.substituted, ElementsAre(past_the_table));
}

TEST_F(Replaying, ReportsADataDependentShapeThatNoDataGives) {
  builder_.Op(kNonzero, {builder_.Tensor({4})}, {builder_.Tensor({3, 1}, DType::kInt64)});
  EXPECT_THAT(Replay().findings, IsEmpty());

  const TestTensor too_many = builder_.Tensor({9, 1}, DType::kInt64);
  builder_.Op(kNonzero, {builder_.Tensor({4})}, {too_many});
  Neg(too_many);
  const RankResult result = Replay();
  EXPECT_THAT(
      result.findings,
      ElementsAre(IsFinding("REPLAY-002", HasSubstr("int64[9, 1] but replayed as int64[4"))));
  EXPECT_THAT(result.evidence.run_as_recorded, Contains(last_neg_));
}

TEST_F(Replaying, GivesEachRowThePatternThatItsOperatorNeeds) {
  const auto longs = [&](const Dims& shape) { return builder_.Tensor(shape, DType::kInt64); };
  builder_.Op(
      "aten::unique_dim(Tensor self, int dim, bool sorted, bool return_inverse, bool "
      "return_counts) "
      "-> (Tensor, Tensor, Tensor)",
      {longs({7, 3}), 0, true, true, true}, {longs({4, 3}), longs({7}), longs({4})});
  builder_.Op(
      "aten::segment_reduce(Tensor data, str reduce, *, Tensor? lengths, int axis) -> Tensor",
      {builder_.Tensor({2, 5}), "max", longs({2, 3}), 1}, {builder_.Tensor({2, 3})});
  const RankResult result = Replay();
  EXPECT_THAT(result.findings, IsEmpty());
  EXPECT_EQ(result.account.operators.replayed(), 2);
}

TEST_F(Replaying, SumsAMaskOfTheLowestDoubleWithoutOverflow) {
  builder_.Op("aten::full(SymInt[] size, Scalar fill_value, *, ScalarType? dtype) -> Tensor",
              {Arg::Ints({4}), -1.7e308, 7}, {builder_.Tensor({4}, DType::kFloat64)});
  const Checksum checksum = Replay().evidence.checksums.at(0);
  EXPECT_TRUE(std::isfinite(checksum.magnitude));
  EXPECT_LT(checksum.sum, -1e300);
}

TEST_F(Replaying, AWaitForSeveralTensorsIsNoOperator) {
  const Arg both = Arg::Tensors({Full({2}, 1), Full({3}, 2)});
  builder_.Op("_c10d_functional::wait_tensors(Tensor[] tensors) -> Tensor[]", {both}, {both});
  const RankResult result = Replay();
  EXPECT_THAT(result.findings, IsEmpty());
  EXPECT_EQ(result.account.operators.total(), 2);
}

TEST_F(Replaying, CutsWhereTheJobsTensorOfIndicesDid) {
  const TestTensor whole = Full({5}, 1);
  const TestTensor head = builder_.View(whole, {2}, 0);
  const TestTensor tail = builder_.View(whole, {3}, 2);
  const std::string slice =
      "aten::slice.Tensor(Tensor(a) self, int dim, SymInt? start, SymInt? end, SymInt step) -> "
      "Tensor(a)";
  builder_.BeginOp(
      "aten::tensor_split.tensor_indices_or_sections(Tensor(a -> *) self, Tensor "
      "tensor_indices_or_sections, int dim) -> Tensor(a)[]",
      {whole, builder_.Tensor({1}, DType::kInt64), 0});
  builder_.Op(slice, {whole, 0, 0, 2, 1}, {head});
  builder_.Op(slice, {whole, 0, 2, 5, 1}, {tail});
  builder_.End({Arg::Tensors({head, tail})});
  EXPECT_THAT(Replay().findings, IsEmpty());
}

TEST_F(Replaying, WarnsOfDataLoaderWorkersMixedIn) {
  Trace trace = builder_.Build();
  trace.findings.Add(Rule::kWorkerIds, std::nullopt, "ids repeat");
  AssumedCatalog catalog;
  plan_ = *BuildPlan(BuildProgram({trace}), {}, catalog);
  Start();
  EXPECT_THAT(executor_->Summarize().findings, ElementsAre(IsFinding("REPLAY-015", _)));
}

}  // namespace
}  // namespace et
