#include <gmock/gmock.h>

#include <memory>
#include <regex>

#include "et/base/files.h"
#include "et/builder/build_program.h"
#include "et/plan/plan.h"
#include "et/testing/matchers.h"
#include "et/testing/trace_builder.h"
#include "et/trace/reader.h"

namespace et {
namespace {

using enum CollectiveKind;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using Pattern = DataNeed::Pattern;

constexpr const char* kRelu = "aten::relu(Tensor self) -> Tensor";
constexpr const char* kMul = "aten::mul.Tensor(Tensor self, Tensor other) -> Tensor";
constexpr const char* kMm = "aten::mm(Tensor self, Tensor mat2) -> Tensor";
constexpr const char* kEmpty = "aten::empty.memory_format(SymInt[] size) -> Tensor";
constexpr const char* kClone = "aten::clone(Tensor self) -> Tensor";
constexpr const char* kCast = "aten::to.dtype(Tensor(a) self) -> Tensor(a)";
constexpr const char* kView = "aten::view(Tensor(a) self) -> Tensor(a)";
constexpr const char* kZero = "aten::zero_(Tensor(a!) self) -> Tensor(a!)";
constexpr const char* kCopy = "aten::copy_(Tensor(a!) self, Tensor src) -> Tensor(a!)";
constexpr const char* kEmbedding = "aten::embedding(Tensor weight, Tensor indices) -> Tensor";
constexpr const char* kCustom = "acme::fused(Tensor x) -> Tensor";

class MockCatalog : public OperatorCatalog {
 public:
  MOCK_METHOD(Support, Check, (const Node& node), (override));
};

class PlanTest : public ::testing::Test {
 protected:
  PlanTest() {
    ON_CALL(catalog_, Check).WillByDefault([](const Node& node) {
      return AssumedCatalog().Check(node);
    });
  }

  Result<Plan> TryPlan(const PlanOptions& options) {
    return BuildPlan(BuildProgram({.trace = b_.Build(), .resources = resources_}), options,
                     catalog_);
  }

  // Plans the trace so far, and gives its steps as "relu all_reduce#0 wait#0".
  std::string Steps(const PlanOptions& options = {}) {
    plan_ = *TryPlan(options);
    return Listed();
  }

  std::string Listed() const {
    EXPECT_EQ(CountClasses(plan_).nodes.total(), std::ssize(plan_.nodes()));
    std::string text;
    for (const Step& step : plan_.steps) {
      const std::string_view name = plan_.NodeOf(step).name;
      if (!text.empty()) text += ' ';
      if (step.call == kNone) {
        text += step.kind == Step::Kind::kStandIn ? "~" : "";
        text += name.substr(name.rfind(':') + 1);
      } else {
        text += step.kind == Step::Kind::kWait
                    ? "wait"
                    : ToString(plan_.comms.collectives.at(step.call).kind);
        text += '#' + std::to_string(step.call);
      }
    }
    return text;
  }

  // Records an operator, and returns its new output.
  TestTensor Call(const char* signature, const Args& inputs, const Dims& shape = {4},
                  DType dtype = DType::kFloat32) {
    TestTensor output = b_.Tensor(shape, dtype);
    last_ = b_.Op(signature, inputs, {output});
    return output;
  }

  NodeId AllReduce(const TestTensor& tensor) {
    return b_.Gloo({.inputs = {tensor}, .is_async = true});
  }
  TestTensor Indices(const Dims& shape) { return b_.Tensor(shape, DType::kInt64); }

  std::string_view ClassOf(NodeId id) const {
    return ToString(plan_.classes.at(IndexOfNode(plan_.nodes(), id)));
  }
  std::string ReasonOf(NodeId id) const { return plan_.reasons.at(IndexOfNode(plan_.nodes(), id)); }
  ValueIndex In(std::size_t step, std::size_t input = 0) const {
    return plan_.steps.at(step).inputs.at(input);
  }
  ValueIndex Out(std::size_t step) const { return plan_.steps.at(step).outputs.at(0); }
  const PlannedStorage& Storage(ValueIndex value) const {
    return plan_.storages.at(plan_.StorageOf(value));
  }
  bool Aliases(ValueIndex a, ValueIndex b) const {
    return plan_.StorageOf(a) == plan_.StorageOf(b);
  }

  std::optional<std::filesystem::path> resources_;
  TraceBuilder b_;
  const TestTensor x_ = b_.Tensor({4});
  NodeId last_ = 0;
  ::testing::NiceMock<MockCatalog> catalog_;
  Plan plan_;
};

using Classes = PlanTest;

TEST_F(Classes, TheOutermostOperatorRunsAndOnlyItIsAskedAbout) {
  const NodeId label = b_.BeginLabel("forward");
  const NodeId outer = b_.BeginOp(kRelu, {x_});
  b_.End({Call(kMul, {x_, x_})});
  b_.End();
  EXPECT_CALL(catalog_, Check(::testing::Field(&Node::id, outer)));
  EXPECT_EQ(Steps(), "relu");
  EXPECT_EQ(ClassOf(label), "label");
  EXPECT_EQ(ClassOf(outer), "run");
  EXPECT_EQ(ClassOf(last_), "covered");
  EXPECT_EQ(CountClasses(plan_).operators.total(), 1);
}

TEST_F(Classes, FollowWhatTheCatalogSaysAndWhatTheUserSkips) {
  Call(kRelu, {Call(kClone, {x_})});
  const NodeId relu = last_;
  Call(kMul, {x_, x_});
  EXPECT_CALL(catalog_, Check)
      .WillOnce(::testing::Return(Support{Support::Level::kTranslated}))
      .WillOnce(::testing::Return(Support{Support::Level::kUnavailable, "no kernel"}));
  EXPECT_EQ(Steps({.skipped = {"aten::mul"}}), "clone ~relu ~mul");
  EXPECT_EQ(ReasonOf(relu), "no kernel");
  EXPECT_EQ(ClassOf(last_), "skipped");
  EXPECT_EQ(CountClasses(plan_).operators.replayed(), 1);
}

TEST_F(Classes, AnUnknownOperatorIsExpandedIfItsChildrenComputeItsResult) {
  const NodeId custom = b_.BeginOp(kCustom, {x_});
  b_.BeginLabel("inside");
  const TestTensor result = Call(kRelu, {Call(kMul, {x_, x_})});
  b_.End();
  b_.End({result});
  EXPECT_EQ(Steps(), "mul relu");
  EXPECT_EQ(ClassOf(custom), "expanded");
}

TEST_F(Classes, AnUnknownOperatorThatOnlyAllocatesAndZeroesIsStoodIn) {
  b_.BeginOp(kCustom, {x_});
  const TestTensor result = Call(kEmpty, {Arg::Ints({4})});
  b_.Op(kZero, {result}, {result});
  b_.End({result});
  Call(kRelu, {result});
  EXPECT_EQ(Steps(), "~fused relu");
  EXPECT_EQ(In(1), Out(0));
}

TEST_F(Classes, AnOperatorThatTouchesFilesNeverRuns) {
  EXPECT_CALL(catalog_, Check).Times(0);
  Call("aten::from_file(str filename) -> Tensor", {"weights.bin"});
  EXPECT_EQ(Steps(), "~from_file");
  EXPECT_THAT(ReasonOf(last_), HasSubstr("files"));
}

TEST_F(Classes, HintsAndMetaTensorsNeedNoStep) {
  const NodeId hint =
      b_.Op("aten::record_stream(Tensor(a!) self, Stream s) -> ()", {x_, Arg::Opaque("Stream")});
  const NodeId fsdp_hint = b_.Op("fsdp::record_grad_output_stream(Tensor grad) -> ()", {x_});
  const NodeId meta = b_.Op(kEmpty, {Arg::Ints({4})}, {b_.Tensor({4}, DType::kFloat32, "meta")});
  EXPECT_EQ(Steps(), "");
  EXPECT_EQ(ClassOf(fsdp_hint), "translated");
  EXPECT_EQ(ClassOf(hint), "translated");
  EXPECT_EQ(ClassOf(meta), "translated");
}

TEST_F(Classes, AutocastRunsTheCastAndTheInnerCallEvenBelowAnotherOperator) {
  b_.BeginOp("aten::linear(Tensor input) -> Tensor", {x_});
  b_.BeginOp(kMm, {x_, x_});
  const TestTensor half = Call(kCast, {x_}, {4}, DType::kBFloat16);
  const TestTensor result = Call(kMm, {half, half}, {4}, DType::kBFloat16);
  b_.End({result});
  b_.End({result});
  EXPECT_EQ(Steps(), "to mm");
  EXPECT_EQ(ClassOf(last_), "run");
}

TEST_F(Classes, AutocastsSumRunsWithTheDTypeThatItWasGiven) {
  constexpr std::string_view kSum = "aten::sum(Tensor self, *, ScalarType? dtype=None) -> Tensor";
  const TestTensor half = b_.Tensor({4}, DType::kFloat16, "cuda:0");
  const TestTensor total = b_.Tensor({}, DType::kFloat32, "cuda:0");
  const NodeId outer = b_.BeginOp(kSum, {half, Arg::None()});
  const NodeId inner = b_.Op(kSum, {half, 6}, {total});
  b_.End({total});
  EXPECT_EQ(Steps(), "sum");
  EXPECT_EQ(ClassOf(outer), "expanded");
  EXPECT_EQ(ClassOf(inner), "run");
}

TEST_F(Classes, TheCopyThatAHookMakesOfASavedTensorRuns) {
  b_.BeginOp(kRelu, {x_});
  const TestTensor packed = Call(kCast, {x_}, {4}, DType::kBFloat16);
  b_.End({b_.Tensor({4})});
  Call(kCast, {packed});
  EXPECT_EQ(Steps(), "relu to to");
}

TEST_F(Classes, OnlyTheLocalCallOfASubclassWrapperIsWork) {
  const TestTensor global = b_.Tensor({8});
  const TestTensor global_result = b_.View(global, {8});
  const NodeId outer = b_.BeginOp(kRelu, {global});
  b_.BeginLabel("PythonSubclass");
  Call(kRelu, {x_});
  b_.End();
  b_.End({global_result});
  const NodeId childless = b_.Op(kCast, {global_result}, {global_result});
  EXPECT_EQ(Steps(), "relu");
  EXPECT_EQ(ClassOf(outer), "expanded");
  EXPECT_EQ(ClassOf(last_), "run");
  EXPECT_EQ(ClassOf(childless), "translated");
}

TEST_F(Classes, AnOperatorIsExpandedToExposeATensorSavedForBackward) {
  b_.BeginOp("aten::layer_norm(Tensor input) -> Tensor", {x_});
  const TestTensor mean = b_.Tensor({1});
  const TestTensor result = b_.Tensor({4});
  b_.Op("aten::native_layer_norm(Tensor input) -> (Tensor, Tensor)", {x_}, {result, mean});
  b_.End({result});
  Call(kRelu, {result});
  EXPECT_EQ(Steps(), "layer_norm relu");
  Call("aten::native_layer_norm_backward(Tensor mean) -> Tensor", {mean});
  EXPECT_EQ(Steps(), "native_layer_norm relu native_layer_norm_backward");
  EXPECT_EQ(In(2), plan_.steps[0].outputs.at(1));
}

TEST_F(Classes, AnOperatorWithItsOwnKernelIsNotExpandedToExposeATensor) {
  b_.BeginOp(kMm, {x_, x_});
  const TestTensor hidden = Call(kClone, {x_});
  b_.End({Call(kClone, {x_})});
  Call(kRelu, {hidden});
  EXPECT_EQ(Steps(), "clone clone relu");
  ON_CALL(catalog_, Check).WillByDefault(::testing::Return(Support{.has_own_kernel = true}));
  EXPECT_EQ(Steps(), "mm relu");
}

TEST_F(Classes, AMatmulOfUnequalRanksRunsAsItsChildrenShow) {
  for (const Dims& right : {Dims{4, 4}, Dims{2, 4, 4}}) {
    const Args operands = {b_.Tensor({2, 4, 4}), b_.Tensor(right)};
    b_.BeginOp("aten::matmul(Tensor self, Tensor other) -> Tensor", operands);
    b_.End({Call(kMm, operands, {2, 4, 4})});
  }
  EXPECT_EQ(Steps(), "mm matmul");
}

TEST_F(Classes, CompiledCodeAndTritonKernelsAreWorkThatIsNotReplayed) {
  const NodeId region = b_.BeginLabel("Torch-Compiled Region: 0/0");
  const NodeId graph = b_.BeginLabel("## Call CompiledFxGraph abc ##");
  const NodeId kernel = b_.Label("triton_poi_fused_0", {x_});
  Call(kMm, {x_, x_});
  b_.End();
  b_.End();
  EXPECT_EQ(Steps(), "mm");
  EXPECT_EQ(ClassOf(region), "label");
  EXPECT_THAT(ReasonOf(graph), HasSubstr("compiled"));
  EXPECT_THAT(ReasonOf(kernel), HasSubstr("Triton"));
}

TEST_F(Classes, AnAutogradFunctionThatOnlyAllocatesIsStoodIn) {
  const NodeId fused = b_.BeginLabel("FusedNorm", {x_}, 0);
  Call(kEmpty, {Arg::Ints({4})});
  b_.End();
  const NodeId plain = b_.BeginLabel("PlainFunction", {x_}, 0);
  const TestTensor buffer = Call(kEmpty, {Arg::Ints({4})});
  b_.Op(kCopy, {buffer, x_}, {buffer});
  b_.End();
  Steps();
  EXPECT_EQ(ClassOf(fused), "stood_in");
  EXPECT_EQ(ClassOf(plain), "label");
}

TEST_F(Classes, ChildrenOfAnOperatorThatThrewStillRun) {
  b_.BeginOp(kRelu, {x_});
  Call(kMm, {x_, x_});
  b_.Abandon();
  EXPECT_EQ(Steps(), "mm");
}

TEST_F(Classes, ComputeAndCollectivesRecordedUnderAGlooCallAreNotLost) {
  b_.StartGloo({.inputs = {x_}, .is_async = true});
  AllReduce(Call(kRelu, {b_.Tensor({4})}));
  b_.FinishGloo();
  EXPECT_EQ(Steps(), "all_reduce#0 relu all_reduce#1 wait#0 wait#1");
  EXPECT_EQ(CountClasses(plan_).collectives.replayed(), 2);
}

TEST_F(Classes, ComputeUnderAGlooCallSurvivesAToolSortingTheFile) {
  b_.StartGloo({.inputs = {x_}, .is_async = true});
  Call(kRelu, {x_});
  b_.FinishGloo();
  Trace sorted = b_.Build();
  std::int32_t position = 0;
  for (Node& node : sorted.nodes) node.file_position = position++;
  plan_ = *BuildPlan(BuildProgram({std::move(sorted)}), {}, catalog_);
  EXPECT_EQ(Listed(), "all_reduce#0 wait#0 relu");
}

TEST_F(Classes, AnOperatorAroundACollectiveNeverHidesIt) {
  const NodeId custom = b_.BeginOp(kCustom, {x_});
  AllReduce(x_);
  b_.End({b_.Tensor({4})});
  const NodeId host = b_.BeginOp(kRelu, {b_.Tensor({4})});
  AllReduce(b_.Tensor({4}));
  b_.End({b_.Tensor({4})});
  EXPECT_EQ(Steps(), "all_reduce#0 relu all_reduce#1 wait#0 wait#1");
  EXPECT_EQ(ClassOf(custom), "stood_in");
  EXPECT_EQ(ClassOf(host), "run");
}

TEST_F(Classes, GloosOwnCopiesForAReduceScatterAreNotReplayed) {
  const TestTensor shard = b_.Tensor({2});
  b_.BeginC10d({kReduceScatterTensor, {x_}, {shard}});
  const TestTensor copy = Call(kClone, {x_});
  b_.Label("gloo:all_reduce", {copy});
  b_.EndC10d();
  const TestTensor part = b_.View(copy, {2}, 2);
  b_.Op(kView, {copy}, {part});
  b_.Op(kCopy, {shard, part}, {shard});
  const TestTensor stranger = b_.Recycled(copy, {2});
  b_.Op(kRelu, {shard}, {stranger});
  Call(kClone, {stranger}, {2});
  EXPECT_EQ(Steps(), "reduce_scatter_tensor#0 wait#0 relu clone");
}

TEST_F(Classes, HelperThreadsAreCoveredButAutogradsThreadIsNot) {
  b_.StartGloo({.inputs = {x_}});
  b_.OnThread(2);
  Call(kClone, {x_});
  b_.OnThread(1);
  b_.FinishGloo();
  b_.BeginOp(kMm, {x_, x_});
  b_.OnThread(3);
  Call(kMul, {b_.Tensor({4}), b_.Tensor({4})});
  b_.OnThread(1);
  b_.End({b_.Tensor({4})});
  b_.OnThread(4);
  b_.BeginLabel("autograd::engine::evaluate_function: ReluBackward0");
  Call(kRelu, {x_});
  b_.End();
  EXPECT_EQ(Steps(), "all_reduce#0 wait#0 mm relu");
}

TEST_F(Classes, AHookThatRunsOnGloosWorkerIsTheJobsWork) {
  const TestTensor compressed = Call(kClone, {x_});
  b_.StartGloo({.inputs = {compressed}, .is_async = true});
  b_.OnThread(2);
  Call(kClone, {compressed});
  b_.Op(kCopy, {x_, compressed}, {x_});
  b_.FinishGloo();
  EXPECT_EQ(Steps(), "clone all_reduce#0 wait#0 copy_");
}

using Dataflow = PlanTest;

TEST_F(Dataflow, ARecycledIdMeansWhatWasLastMadeUnderIt) {
  const TestTensor first = Call(kRelu, {x_});
  const TestTensor second = b_.Recycled(first, {4});
  b_.Op(kRelu, {Call(kRelu, {first})}, {second});
  Call(kRelu, {second});
  Steps();
  EXPECT_EQ(In(1), Out(0));
  EXPECT_EQ(In(3), Out(2));
  EXPECT_FALSE(Aliases(Out(0), Out(2)));
}

TEST_F(Dataflow, AnUnseenTensorIsAViewOnlyIfItFitsTheStorage) {
  const TestTensor made = Call(kRelu, {x_});
  Call(kClone, {b_.View(made, {4})});
  Call(kClone, {b_.View(made, {2}, 2)});
  Call(kClone, {b_.Recycled(made, {5})});
  Call(kClone, {b_.Recycled(made, {2}, DType::kInt32)});
  Steps();
  EXPECT_EQ(In(1), Out(0));
  EXPECT_TRUE(Aliases(In(2), Out(0)));
  EXPECT_THAT(plan_.steps[2].supplies, ElementsAre(In(2)));
  EXPECT_TRUE(Storage(In(3)).is_input);
  EXPECT_FALSE(Aliases(In(4), In(3)));
}

TEST_F(Dataflow, AnInputGrowsToHoldAllItsViews) {
  Call(kClone, {x_});
  const TestTensor far = b_.View(x_, {4}, 96);
  b_.Op(kZero, {far}, {far});
  Steps();
  EXPECT_EQ(Storage(In(0)).bytes, 400);
  EXPECT_TRUE(Storage(In(0)).is_written);
  EXPECT_EQ(Out(1), In(1));
}

TEST_F(Dataflow, TransposingInPlaceEndsTheOldValue) {
  const TestTensor before = Call(kRelu, {x_}, {2, 3});
  TestTensor after = b_.View(before, {3, 2}, 0, {1, 3});
  after.id = before.id;
  b_.Op("aten::t_(Tensor(a!) self) -> Tensor(a!)", {before}, {after});
  Call(kMul, {after, b_.View(before, {2, 3})});
  Steps();
  EXPECT_EQ(In(2, 0), Out(1));
  EXPECT_NE(In(2, 1), Out(0));
  EXPECT_TRUE(Aliases(In(2, 1), Out(0)));
}

TEST_F(Dataflow, APythonNumberIsWrappedButAComputedScalarIsNot) {
  Call(kMul, {x_, b_.Tensor({}, DType::kFloat64)});
  const TestTensor sum = Call(kRelu, {x_}, {}, DType::kFloat64);
  Call(kMul, {x_, sum});
  Call("aten::nll_loss_backward(Tensor total_weight) -> Tensor", {b_.View(sum, {})});
  Steps();
  EXPECT_TRUE(plan_.values[In(0, 1)].is_wrapped_number);
  EXPECT_FALSE(plan_.values[In(2, 1)].is_wrapped_number);
  EXPECT_EQ(In(3), Out(1));
}

TEST_F(Dataflow, SparseAndUndefinedTensorsHaveNoStorageToGoBy) {
  TestTensor sparse{.id = 90, .type_name = "float", .shape = {4, 4}, .strides = {0, 0}};
  b_.Op("aten::to_sparse(Tensor self) -> (Tensor, Tensor)", {x_}, {sparse, TestTensor()});
  sparse.id = 91;
  Call(kMul, {sparse, TestTensor()});
  Steps();
  EXPECT_THAT(plan_.steps.at(1).inputs, ElementsAre(Out(0), kNone));
}

TEST_F(Dataflow, AnAllocationIsFilledOnlyIfItIsReadUnwritten) {
  Call(kRelu, {Call(kEmpty, {Arg::Ints({4})})});
  const TestTensor written = Call(kEmpty, {Arg::Ints({4})});
  b_.Op(kCopy, {written, x_}, {written});
  Call(kRelu, {written});
  Steps();
  EXPECT_TRUE(plan_.steps.at(0).fills_output);
  EXPECT_FALSE(plan_.steps.at(2).fills_output);
}

TEST_F(Dataflow, ValuesAreReleasedAtTheirLastUseWhichSetsThePeak) {
  const TestTensor small = Call(kRelu, {b_.Tensor({100})}, {10});
  b_.BeginOp(kRelu, {small});
  Call(kEmpty, {Arg::Ints({5})}, {5});
  b_.End({Call(kEmpty, {Arg::Ints({200})}, {200})});
  Steps();
  EXPECT_THAT(plan_.steps.at(0).releases, ElementsAre(In(0)));
  EXPECT_THAT(plan_.steps.at(0).storage_releases, ElementsAre(plan_.StorageOf(In(0))));
  EXPECT_THAT(plan_.steps.at(1).releases, ElementsAre(In(1), Out(1)));
  EXPECT_EQ(plan_.cost.peak_bytes, 4 * (100 + 10 + 5 + 200));
  EXPECT_EQ(plan_.cost.recycled_peak_bytes, 4 * (10 + 5 + 200));
  Steps({.recycle_storages = true});
  EXPECT_EQ(plan_.cost.peak_bytes, plan_.cost.recycled_peak_bytes);
}

using Waits = PlanTest;

TEST_F(Waits, ComeBeforeTheFirstUseOfTheBufferAndNotBeforeAView) {
  AllReduce(x_);
  b_.Op(kView, {x_}, {b_.View(x_, {2, 2})});
  AllReduce(b_.Tensor({4}));
  Call(kRelu, {x_});
  EXPECT_EQ(Steps(), "all_reduce#0 view all_reduce#1 wait#0 relu wait#1");
  EXPECT_FALSE(plan_.steps[3].wait_source == Source::kRecorded);
  EXPECT_EQ(plan_.comms.collectives[0].waited_after, 2);
}

TEST_F(Waits, LetOtherBucketsOfOneStorageBeFilled) {
  AllReduce(b_.View(x_, {2}));
  const TestTensor next = b_.View(x_, {2}, 2);
  b_.Op(kZero, {next}, {next});
  Call(kRelu, {x_});
  EXPECT_EQ(Steps(), "all_reduce#0 zero_ wait#0 relu");
}

TEST_F(Waits, LetASentTensorBeReadButNotWritten) {
  b_.Gloo({kSend, {x_}});
  Call(kRelu, {x_});
  b_.Op(kZero, {x_}, {x_});
  EXPECT_EQ(Steps(), "send#0 relu wait#0 zero_");
}

TEST_F(Waits, ComeBeforeTheAllocatorReusesABuffer) {
  const TestTensor gathered = b_.Tensor({8});
  b_.Gloo({.kind = kAllGatherIntoTensor, .inputs = {x_}, .outputs = {gathered}, .is_async = true});
  b_.Op(kRelu, {x_}, {b_.Recycled(gathered, {4})});
  EXPECT_EQ(Steps(), "all_gather_into_tensor#0 wait#0 relu");
}

TEST_F(Waits, StayWhereNcclRecordedThem) {
  b_.NcclWait(6);
  b_.Nccl({.inputs = {x_}, .is_async = true}, 7);
  Call(kRelu, {b_.Tensor({4})});
  b_.NcclWait(7);
  Call(kClone, {b_.Tensor({4})});
  EXPECT_EQ(Steps(), "all_reduce#0 relu wait#0 clone");
  EXPECT_TRUE(plan_.steps[2].wait_source == Source::kRecorded);
}

TEST_F(Waits, FollowWaitTensorForAFunctionalCollective) {
  b_.BeginOp("_c10d_functional::all_reduce(Tensor input, str reduce_op, Any group_name) -> Tensor",
             {x_, "sum", "0"});
  const TestTensor copy = Call(kClone, {x_});
  AllReduce(copy);
  b_.End({copy});
  b_.Op("_c10d_functional::wait_tensor(Tensor tensor) -> Tensor", {copy}, {copy});
  Call(kRelu, {x_});
  EXPECT_EQ(Steps(), "clone all_reduce#0 wait#0 relu");
  EXPECT_TRUE(plan_.steps[2].wait_source == Source::kRecorded);
}

class Modes : public PlanTest {
 protected:
  Modes() {
    const TestTensor product = Call(kMm, {b_.Tensor({2, 3}), b_.Tensor({3, 2})}, {2, 2});
    first_call_ = AllReduce(product);
    b_.Gloo({kAllGatherIntoTensor, {product}, {b_.Tensor({8})}});
    b_.Gloo({kBarrier, {x_}});
    Call(kRelu, {product});
  }

  NodeId first_call_ = 0;
};

TEST_F(Modes, FullPassesComputedTensorsThroughCollectives) {
  EXPECT_EQ(Steps(),
            "mm all_reduce#0 wait#0 all_gather_into_tensor#1 wait#1 barrier#2 wait#2 relu");
  EXPECT_THAT((std::vector{In(1), In(3), In(7)}), ::testing::Each(Out(0)));
  EXPECT_EQ(plan_.cost.flops, 24);
  EXPECT_EQ(plan_.cost.comm_bytes, 48);
}

TEST_F(Modes, ComputeLeavesOutCollectivesButStillListsThem) {
  EXPECT_EQ(Steps({.mode = Mode::kCompute}), "mm relu");
  EXPECT_EQ(ClassOf(first_call_), "not_selected");
  EXPECT_EQ(plan_.comms.collectives.size(), 3);
  EXPECT_EQ(plan_.cost.comm_bytes, 0);
}

TEST_F(Modes, CommGivesEachCallBuffersOfItsOwn) {
  EXPECT_EQ(Steps({.mode = Mode::kComm}),
            "all_reduce#0 wait#0 all_gather_into_tensor#1 wait#1 barrier#2 wait#2");
  EXPECT_EQ(ClassOf(last_), "not_selected");
  EXPECT_EQ(In(0), Out(0));
  EXPECT_EQ(In(1), In(0));
  EXPECT_FALSE(Aliases(In(0), In(2)));
  EXPECT_EQ(Storage(Out(2)).bytes, 32);
  EXPECT_EQ(plan_.cost.flops, 0);
}

TEST_F(PlanTest, ABroadcastViewWithoutStridesDoesNotGrowItsStorage) {
  const TestTensor bias = b_.Tensor({4});
  b_.Op("aten::expand_as(Tensor(a) self) -> Tensor(a)", {bias},
        {b_.View(bias, {100, 4}, 0, {0, 1})});
  const std::string old = std::regex_replace(b_.Json(), std::regex("strides"), "unknown");
  plan_ = *BuildPlan(BuildProgram({ParseTrace(old)}), {}, catalog_);
  ASSERT_FALSE(plan_.values.back().tensor->layout->strides);
  EXPECT_EQ(plan_.cost.peak_bytes, 16);
}

TEST_F(PlanTest, CommKeepsEachDTypeOfACoalescedCall) {
  b_.Gloo({CollectiveKind::kAllGatherIntoTensorCoalesced,
           {x_, b_.Tensor({3}, DType::kInt64)},
           {b_.Tensor({8}), b_.Tensor({6}, DType::kInt64)}});
  Steps({.mode = Mode::kComm});
  EXPECT_EQ(Storage(plan_.steps.at(0).inputs.at(1)).bytes, 24);
  EXPECT_EQ(Storage(plan_.steps.at(0).outputs.at(1)).bytes, 48);
  EXPECT_EQ(plan_.cost.comm_bytes, 80);
}

TEST_F(Modes, AShrunkPlanIssuesTheKeptCallsAtTheirNewSizes) {
  Steps({.mode = Mode::kComm});
  UnpackedLog comms = plan_.comms;
  comms.collectives.erase(comms.collectives.begin());
  comms.collectives[0].out_numel = {4};
  plan_ = ShrunkPlan(plan_, comms.Pack(), {false, true, true});
  EXPECT_EQ(Listed(), "all_gather_into_tensor#0 wait#0 barrier#1 wait#1");
  EXPECT_EQ(ClassOf(first_call_), "skipped");
  EXPECT_EQ(Storage(Out(0)).bytes, 16);
}

TEST_F(PlanTest, AProbeRunsEachSignatureOnceOnInputsOfItsOwn) {
  const TestTensor y = Call(kRelu, {Call(kRelu, {x_})});
  const NodeId repeat = last_;
  Call(kMul, {y, y});
  Call(kRelu, {b_.View(x_, {4}, 0, {0})});
  Call(kCustom, {x_});
  Steps({.mode = Mode::kCompute});
  const Plan whole = plan_;
  std::unordered_set<std::string> seen;
  plan_ = ProbePlan(whole, seen);
  EXPECT_EQ(Listed(), "relu mul relu");
  EXPECT_EQ(ClassOf(repeat), "not_selected");
  EXPECT_TRUE(Storage(In(1)).is_input);
  EXPECT_EQ(In(1, 0), In(1, 1));
  EXPECT_FALSE(Aliases(In(0), In(2)));
  EXPECT_THAT(ProbePlan(whole, seen).steps, IsEmpty());
}

class Selecting : public PlanTest {
 protected:
  Selecting() {
    b_.Label("ProfilerStep#1");
    b_.BeginLabel("ProfilerStep#2");
    b_.Nccl({.inputs = {b_.Tensor({4})}, .is_async = true}, 1);
    b_.BeginLabel("## forward ##");
    Call(kRelu, {x_});
    b_.End();
    b_.End();
    b_.BeginLabel("ProfilerStep#3");
    b_.NcclWait(1);
    b_.OnThread(2);
    b_.BeginLabel("MulBackward0");
    Call(kMul, {x_, x_});
    b_.End();
    b_.OnThread(1);
    b_.End();
    Call(kClone, {x_});
  }

  static PlanOptions Numbered(int step) { return {.step = {StepChoice::Kind::kNumbered, step}}; }
};

TEST_F(Selecting, TakesEverythingByDefault) {
  EXPECT_EQ(Steps(), "all_reduce#0 relu wait#0 mul clone");
  EXPECT_EQ(plan_.program->profiler_steps.size(), 3);
  EXPECT_EQ(plan_.profiler_step, std::nullopt);
}

TEST_F(Selecting, TakesTheFirstStepThatHasWork) {
  EXPECT_EQ(Steps({.step = {StepChoice::Kind::kFirstWhole}}), "all_reduce#0 relu wait#0");
  EXPECT_EQ(plan_.profiler_step, 2);
  EXPECT_EQ(ClassOf(last_), "not_selected");
}

TEST_F(Selecting, TakesAStepOnAllThreadsWithoutWaitsForEarlierCalls) {
  EXPECT_EQ(Steps(Numbered(3)), "mul");
}

TEST_F(Selecting, TakesASubgraphByPartOfItsName) {
  EXPECT_EQ(Steps({.subgraph = "forward"}), "relu");
}

TEST_F(Selecting, SaysWhatTheTraceHasInstead) {
  EXPECT_THAT(TryPlan(Numbered(9)), FailsWith(HasSubstr("its steps are [1, 2, 3]")));
  EXPECT_THAT(TryPlan({.step = Numbered(3).step, .subgraph = "forward"}),
              FailsWith(HasSubstr("\"forward\" in step 3")));
  b_ = TraceBuilder();
  EXPECT_THAT(TryPlan(Numbered(1)), FailsWith(HasSubstr("--step all")));
}

using DataNeeds = PlanTest;

TEST_F(DataNeeds, TravelBackThroughCopiesAndTakeTheTightestBounds) {
  const TestTensor source = b_.Tensor({4}, DType::kInt32);
  const TestTensor joined =
      Call("aten::cat(Tensor[] tensors) -> Tensor",
           {Arg::Tensors({Call(kCast, {source}, {4}, DType::kInt64), Indices({4})})}, {8},
           DType::kInt64);
  const TestTensor ids = Indices({8});
  b_.Op(kCopy, {ids, joined}, {ids});
  Call(kEmbedding, {b_.Tensor({10, 2}), ids});
  Call(kEmbedding, {b_.Tensor({50, 2}), ids});
  Steps();
  EXPECT_EQ(Storage(In(0)).need.bounds, (Bounds{0, 9}));
  EXPECT_EQ(Storage(In(1, 1)).need.bounds, (Bounds{0, 9}));
  EXPECT_EQ(plan_.steps.at(4).needs.at(0).need.bounds, (Bounds{0, 49}));
  EXPECT_EQ(Storage(In(4)).fan_in, 2);
}

TEST_F(DataNeeds, TravelBackThroughACollective) {
  const TestTensor all = Indices({8});
  b_.Gloo({kAllGatherIntoTensor, {Indices({4})}, {all}});
  Call(kEmbedding, {b_.Tensor({3, 2}), all});
  Steps();
  EXPECT_EQ(Storage(In(0)).need.bounds, (Bounds{0, 2}));
  Steps({.mode = Mode::kComm});
  EXPECT_GT(Storage(In(0)).need.bounds.value_or(Bounds()).max, 1) << "a wrong peer must show";
}

TEST_F(DataNeeds, ACountHoldsOfAWholeStorageAndNotOfOneWithMoreInIt) {
  constexpr const char* kNonzero = "aten::nonzero(Tensor self) -> Tensor";
  const TestTensor larger = b_.Tensor({8});
  Call(kNonzero, {x_}, {3, 1});
  Call(kNonzero, {b_.View(larger, {4}, 4)}, {3, 1});
  Steps();
  EXPECT_EQ(Storage(In(0)).need, (DataNeed{.pattern = Pattern::kNonZeroCount, .count = 3}));
  EXPECT_EQ(Storage(In(1)).need, DataNeed());
  EXPECT_EQ(plan_.steps[1].needs.size(), 1);
}

TEST_F(DataNeeds, ARangeRecordedInsideAnOperatorNarrowsItsInput) {
  const TestTensor table = b_.Tensor({1000, 2});
  const TestTensor ids = Indices({4});
  b_.BeginOp(kEmbedding, {table, ids});
  b_.BeginOp("aten::index_select(Tensor self, int dim, Tensor index) -> Tensor", {table, 0, ids});
  b_.Attr("tensor_range", R"({"1":[35,966]})");
  b_.End();
  b_.End();
  Steps();
  EXPECT_EQ(Storage(In(0, 1)).need.bounds, (Bounds{35, 966}));
}

TEST_F(DataNeeds, SavedDataIsUsedOnlyWhereTheObserverSavedItFaithfully) {
  const TemporaryFolder folder = *TemporaryFolder::Create();
  const auto save = [&](const TestTensor& ids, std::size_t bytes) {
    Call(kEmbedding, {b_.Tensor({10, 2}), ids});
    std::filesystem::path file = folder.path() / ("nid_" + std::to_string(last_) + "_tid_1.dat");
    EXPECT_THAT(WriteAtomically(file, std::string(bytes, '\0')), IsOk());
    return file;
  };
  ASSERT_THAT(WriteAtomically(folder.path() / "kernel.py", ""), IsOk());
  const std::filesystem::path sound = save(Indices({4}), 32);
  save(Indices({4}), 31);
  save(b_.View(Indices({5}), {4}, 1), 32);
  save(b_.View(Indices({4}), {2, 2}, 0, {1, 2}), 32);
  resources_ = folder.path();
  Steps();
  EXPECT_EQ(Storage(In(0, 1)).need.saved, sound);
  EXPECT_EQ(plan_.steps[0].needs.at(0).need.saved, sound);
  for (const std::size_t step : {1, 2, 3}) {
    EXPECT_EQ(Storage(In(step, 1)).need.saved, std::nullopt) << step;
  }
}

}  // namespace
}  // namespace et
