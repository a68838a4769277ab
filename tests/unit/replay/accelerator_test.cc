// The decisions of a GPU replay, with a mock in place of the device and of ProcessGroupNCCL.

#include <ATen/ops/ones.h>
#include <gmock/gmock.h>
#include <torch/csrc/distributed/c10d/Backend.hpp>

#include <regex>

#include "et/backend/nccl_backend.h"
#include "et/replay/executor.h"
#include "et/replay/operators.h"
#include "et/replay/prep_comms.h"
#include "et/replay/rank_device.h"
#include "et/testing/matchers.h"
#include "et/testing/mock_comm_backend.h"
#include "et/testing/trace_builder.h"
#include "support/built_jobs.h"

namespace et {
namespace {

using enum CollectiveKind;
using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::NiceMock;
using ::testing::Return;
using ::testing::StartsWith;
using Tensors = std::vector<at::Tensor>;

// What the host asked of the device, in order, and how the device answers.
struct Script {
  void Log(const std::string& event) { log += (log.empty() ? "" : ", ") + event; }

  std::string log;
  bool ends_calls = true;
  c10d::ErrorType error = c10d::ErrorType::SUCCESS;
};

// Its clock goes on by a millisecond at each event.
class MockDevice : public Device {
 public:
  explicit MockDevice(Script& script) : script_(script) {
    ON_CALL(*this, compute_device).WillByDefault(Return(c10::Device(c10::kCPU)));
    ON_CALL(*this, Synchronize).WillByDefault([&script] {
      script.Log("sync");
      return Ok();
    });
    ON_CALL(*this, Mark).WillByDefault([this, &script](std::size_t slot) {
      script.Log("event");
      times_[slot] = now_ += 1000;
    });
  }

  std::string Name() const override { return "mock"; }
  void Seed(std::uint64_t /*seed*/) override {}
  double MicrosecondsTo(std::size_t slot) const override { return times_.at(slot) - times_.at(0); }
  std::int64_t AllocatedBytes() const override { return 0; }
  void UseStream(int stream) override { script_.Log("stream " + std::to_string(stream)); }
  void RecordEvent(std::size_t event) override { script_.Log("record " + std::to_string(event)); }
  void WaitForEvent(std::size_t event) override { script_.Log("await " + std::to_string(event)); }
  MOCK_METHOD(c10::Device, compute_device, (), (const, override));
  MOCK_METHOD(void, Mark, (std::size_t), (override));
  MOCK_METHOD(Status, Synchronize, (), (override));

 private:
  Script& script_;
  std::map<std::size_t, double> times_;
  double now_ = 0;
};

// Like c10d's, it keeps the tensors that it is given.
class FakeHandle : public c10d::Work {
 public:
  FakeHandle(Script& script, std::string name, Tensors kept)
      : script_(script), name_(std::move(name)), kept_(std::move(kept)) {
    script.Log(name_);
  }
  bool wait(std::chrono::milliseconds /*timeout*/) override {
    script_.Log("wait " + name_);
    return true;
  }
  bool isCompleted() override { return script_.ends_calls; }
  c10::intrusive_ptr<c10::ivalue::Future> getFutureResult() override {
    return c10::make_intrusive<c10::ivalue::Future>(c10::IntType::get());
  }
  float getDuration() const override { return 0.25; }

 private:
  Script& script_;
  std::string name_;
  Tensors kept_;
};

class FakeGroup : public c10d::Backend {
 public:
  FakeGroup(Script& script, Membership membership)
      : Backend(membership.position, membership.group_size), script_(script) {}

  // NOLINTNEXTLINE(readability-const-return-type)
  const std::string getBackendName() const override { return "nccl"; }

  C10dWork allreduce(Tensors& tensors, const c10d::AllreduceOptions& /*options*/) override {
    return Start("all_reduce " + std::to_string(tensors.front().numel()), tensors);
  }
  C10dWork barrier(const c10d::BarrierOptions& /*options*/) override { return Start("barrier"); }
  C10dWork send(Tensors& tensors, int /*to*/, int /*tag*/) override {
    return Start("send", tensors);
  }
  C10dWork recv(Tensors& tensors, int /*from*/, int /*tag*/) override {
    return Start("recv", tensors);
  }
  C10dWork _allgather_base(at::Tensor& output, at::Tensor& input,
                           const c10d::AllgatherOptions& /*options*/) override {
    output.view({getSize(), -1}).copy_(input);
    return Start("all_gather_into_tensor", {output});
  }
  c10d::ErrorType getError() override { return script_.error; }
  void startCoalescing() override { script_.Log("open batch"); }
  C10dWork endCoalescing() override { return Start("batch"); }
  void abort() override { script_.Log("abort"); }

 private:
  C10dWork Start(const std::string& name, const Tensors& tensors = {}) {
    return c10::make_intrusive<FakeHandle>(script_, name, tensors);
  }

  Script& script_;
};

class OnMockGpu : public ::testing::Test {
 protected:
  OnMockGpu() {
    builder_.GroupTable({{.name = "0", .size = 2}});
    auto host = std::make_unique<NiceMock<MockCommBackend>>();
    host_ = host.get();
    backend_ = MakeNcclBackend(
        {.create_group = [this](int, const Group&, int group_rank) -> C10dGroup {
           return c10::make_intrusive<FakeGroup>(script_, Membership{group_rank, 2});
         },
         .timeout = std::chrono::milliseconds(5),
         .host_backend = std::move(host)});
    EXPECT_THAT(backend_->CreateGroups(std::vector<Group>{{{0, 1}}}), IsOk());
    EXPECT_EQ(std::exchange(script_.log, ""), "barrier, wait barrier");
  }

  TestTensor Op(const std::string& name, const TestTensor& input) {
    TestTensor result = builder_.Tensor(input.shape);
    last_op_ = builder_.Op("aten::" + name + "(Tensor self) -> Tensor", {input}, {result});
    return result;
  }

  void MakePlan(const PlanOptions& options = {}) {
    AssumedCatalog catalog;
    plan_ = *BuildPlan(WithStreams(builder_.Build(), activity_), options, catalog);
  }

  TestTensor Transfer(CollectiveKind kind, std::optional<int> nccl_number = std::nullopt) {
    TestTensor tensor = builder_.Tensor({4});
    const TestCall call{.kind = kind, .inputs = {tensor}, .root_or_peer = 1, .is_async = true};
    nccl_number ? builder_.Nccl(call, *nccl_number) : builder_.Gloo(call);
    return tensor;
  }

  // The operators and launches of a pass.
  std::string Launches() {
    return std::regex_replace(TimedPass(), std::regex("event, |wait [^,]*, |, event, sync$"), "");
  }

  // Rank 1 did the same, with sends and receives swapped unless the job is a ring.
  void Start(const PlanOptions& options = {}, bool is_ring = false) {
    MakePlan(options);
    std::vector<CallLog> ranks(2, plan_.comms.Pack());
    ranks[1].rank = 1;
    ranks[1].collectives.EditEach([&](Collective& call) {
      call.group.own_position = 1;
      if (!IsTransfer(call.kind)) return;
      if (!is_ring) call.kind = call.kind == kSend ? kRecv : kSend;
      call.peer = 0;
    });
    const JobMatch match = MatchJob(ranks);
    ASSERT_TRUE(match.is_runnable) << *match.findings.begin();
    comms_ = PrepComms(plan_.comms.collectives, match, 0);
    MarkBatches(ranks, match, 0, comms_.calls);
    executor_.emplace(plan_, ExecutionContext{device_, progress_, backend_.get(), comms_.calls});
    executor_->Prepare();
  }

  // The log of the second pass, with the operators in it.
  std::string TimedPass(Detail detail = Detail::kCalls) {
    EXPECT_TRUE(executor_->RunPass());
    executor_->Prepare();
    script_.log.clear();
    EXPECT_TRUE(executor_->RunPass({detail, [this](const Step& step) {
                                      if (step.kind != Step::Kind::kOperator) return;
                                      script_.Log(std::string(plan_.NodeOf(step).name.substr(6)));
                                    }}));
    return script_.log;
  }

  void RecordOverlap() {
    const TestTensor gradient = Op("neg", builder_.Tensor({300}));
    builder_.Nccl({.inputs = {gradient}, .is_async = true}, 1);
    Op("abs", builder_.Tensor({2}));
    builder_.NcclWait(1);
    Op("exp", gradient);
  }

  Script script_;
  TraceBuilder builder_;
  DeviceActivity activity_;
  NodeId last_op_ = 0;
  NiceMock<MockDevice> device_{script_};
  MockCommBackend* host_ = nullptr;
  std::unique_ptr<CommBackend> backend_;
  Progress progress_;
  Plan plan_;
  PreparedComms comms_;
  std::optional<Executor> executor_;
};

TEST_F(OnMockGpu, ComputeOverlapsACallAndTheHostWaitsOnlyAtTheEnd) {
  RecordOverlap();
  Start();
  EXPECT_EQ(TimedPass(),
            "event, neg, event, all_reduce 300, abs, wait all_reduce 300, event, exp, event, sync");
  EXPECT_DOUBLE_EQ(executor_->times().Milliseconds(), 3);
  EXPECT_FLOAT_EQ(executor_->times().TimeOfCall(0).latency_us, 250);
}

TEST_F(OnMockGpu, ACallOnASideStreamHoldsBackComputeOnlyWhereItIsUsed) {
  const TestTensor gradient = Op("neg", builder_.Tensor({300}));
  activity_ = {.work = {{1, 7, 0, 10}, {2, 20, 10, 20, true}},
               .launches = {{last_op_, {1}}, {builder_.Nccl({.inputs = {gradient}}, 1), {2}}}};
  Op("abs", builder_.Tensor({2}));
  Op("exp", gradient);
  Start({.uses_streams = true});
  EXPECT_EQ(TimedPass(),
            "event, neg, record 0, stream 1, await 0, event, all_reduce 300, wait all_reduce 300, "
            "event, record 2, abs, stream 0, exp, await 2, event, sync");
  TimedPass(Detail::kSteps);
  EXPECT_EQ(
      std::ranges::count(executor_->times().MakeTimeline(), Span::Kind::kExposed, &Span::kind), 1);
}

TEST_F(OnMockGpu, StandInsAreFilledBeforeThePassIfThereIsRoom) {
  for (int layer = 0; layer < 3; ++layer) {
    const TestTensor fused = builder_.Tensor({1000});
    builder_.Op("acme::fused(Tensor x) -> Tensor", {builder_.Tensor({2})}, {fused});
    Op("abs", fused);
  }
  MakePlan();
  for (const auto& [spare, generated] : {std::pair(4000, 0), {3999, 12000}}) {
    Executor executor(plan_, {.device = device_, .progress = progress_, .spare_bytes = spare});
    for (int pass = 0; pass < 2; ++pass) {
      executor.Prepare();
      ASSERT_TRUE(executor.RunPass());
    }
    EXPECT_EQ(executor.Summarize().memory.generated_in_pass, generated);
  }
}

TEST_F(OnMockGpu, OnlyTheDetailedPassTimesOperators) {
  RecordOverlap();
  Start();
  EXPECT_THAT(TimedPass(Detail::kSteps), HasSubstr("abs, event, event, event, wait all_reduce"));
  const Timeline timeline = executor_->times().MakeTimeline();
  EXPECT_EQ(std::ranges::count(timeline, Span::Kind::kOperator, &Span::kind), 3);
  EXPECT_EQ(std::ranges::find(timeline, Span::Kind::kCollective, &Span::kind)->duration_us, 250);
}

TEST_F(OnMockGpu, ABatchIsLaunchedWholeAndWaitedForOnce) {
  Transfer(kSend);
  Transfer(kRecv);
  Op("abs", builder_.Tensor({2}));
  Start();
  EXPECT_EQ(TimedPass(),
            "event, event, event, open batch, send, recv, batch, abs, wait batch, event, event, "
            "event, sync");
}

TEST_F(OnMockGpu, ARingIsOneBatchThoughItsMembersAreWaitedForApart) {
  Transfer(kSend);
  builder_.Gloo({.inputs = {Op("abs", Transfer(kRecv))}});
  Start({}, /*is_ring=*/true);
  EXPECT_THAT(Launches(), StartsWith("open batch, send, recv, batch, abs, all_reduce 4"));
}

TEST_F(OnMockGpu, ASendLeavesBeforeTheComputeThatFollowsIt) {
  Transfer(kSend);
  Op("abs", builder_.Tensor({2}));
  Transfer(kSend);
  Start();
  EXPECT_THAT(Launches(), StartsWith("send, abs, send"));
}

TEST_F(OnMockGpu, NcclsOwnNumbersTellItsBatches) {
  Transfer(kSend, 7);
  Transfer(kSend, 8);
  Transfer(kRecv, 8);
  Start();
  EXPECT_THAT(Launches(), StartsWith("open batch, send, batch, open batch, send, recv, batch"));
}

TEST_F(OnMockGpu, GloosTransfersThatWouldDeadlockInOrderGoThroughTheHost) {
  Transfer(kSend);
  Op("abs", builder_.Tensor({2}));
  Transfer(kRecv);
  Start({}, /*is_ring=*/true);
  EXPECT_CALL(*host_, Launch).Times(4);
  EXPECT_THAT(Launches(), testing::Not(HasSubstr("send")));
  EXPECT_THAT(backend_->Name(), HasSubstr("Gloo"));
}

TEST_F(OnMockGpu, AListIsGatheredThroughOneTensor) {
  const Tensors outputs = {at::ones({2}), at::ones({2})};
  const PreparedComm call{.collective = {.kind = kAllGather, .out_numel = {2, 2}},
                          .membership = {0, 2}};
  ASSERT_THAT((*backend_->Launch(call, {{at::ones({2}).mul(5)}, outputs}))->Wait(), IsOk());
  EXPECT_EQ(outputs[0].add(outputs[1]).sum().item<float>(), 20);
}

TEST_F(OnMockGpu, ACallThatC10dTimedOutHasFailed) {
  RecordOverlap();
  Start();
  script_.error = c10d::ErrorType::TIMEOUT;
  EXPECT_FALSE(executor_->RunPass());
  EXPECT_THAT(executor_->Summarize().findings,
              Contains(IsFinding("REPLAY-016", HasSubstr("aborted"))));
}

TEST_F(OnMockGpu, ARecycledBufferIsWaitedForBeforeItsMemoryIsUsedAgain) {
  const TestTensor sent = Op("neg", builder_.Tensor({300}));
  builder_.Gloo({.inputs = {sent}, .is_async = true});
  Op("abs", builder_.Tensor({2}));
  builder_.Op("aten::exp(Tensor self) -> Tensor", {builder_.Tensor({300})},
              {builder_.Recycled(sent, {300})});
  Start({.recycle_storages = true});
  EXPECT_THAT(TimedPass(), HasSubstr("all_reduce 300, abs, wait all_reduce 300, event, exp"));
}

TEST_F(OnMockGpu, MemoryIsHeldUntilTheStreamWaitsAndNoLonger) {
  at::Tensor tensor = at::ones({4});
  const c10::weak_intrusive_ptr<c10::StorageImpl> memory = tensor.storage().getWeakStorageImpl();
  std::unique_ptr<Work> work = *backend_->Launch(
      {.collective = {.kind = kAllReduce, .dtype = DType::kFloat32}, .membership = {0, 2}},
      {{tensor}, {tensor}});
  tensor.reset();
  EXPECT_FALSE(memory.expired());
  ASSERT_THAT(work->Wait(), IsOk());
  const Completion completion = work->TakeCompletion();
  work.reset();
  EXPECT_TRUE(memory.expired());
  EXPECT_EQ(completion()->running_us, 250);
}

TEST_F(OnMockGpu, ACallThatNeverEndsAbortsItsCommunicator) {
  RecordOverlap();
  Start();
  script_.ends_calls = false;
  EXPECT_FALSE(executor_->RunPass());
  EXPECT_TRUE(script_.log.ends_with("abort")) << script_.log;
  EXPECT_THAT(executor_->Summarize().findings,
              Contains(IsFinding(Describe(Rule::kCollectiveFailed).id,
                                 AllOf(HasSubstr("all_reduce"), HasSubstr("aborted")))));
}

TEST_F(OnMockGpu, AFailedKernelIsReportedWithItsNode) {
  Op("abs", Op("neg", builder_.Tensor({2})));
  Start();
  EXPECT_CALL(device_, Synchronize)
      .WillOnce(Return(Ok()))
      .WillOnce(Return(TraceError("device-side assert triggered")));
  EXPECT_FALSE(executor_->RunPass());
  EXPECT_THAT(
      executor_->Summarize().findings,
      ElementsAre(AllOf(IsAt(std::nullopt, last_op_),
                        IsFinding(Describe(Rule::kUpsetByValues).id, HasSubstr("assert")))));
}

TEST_F(OnMockGpu, RunningOutOfMemoryIsReportedWithItsNode) {
  Op("neg", builder_.Tensor({2}));
  Start();
  EXPECT_FALSE(executor_->RunPass(
      {.before_step = [](const Step&) { C10_THROW_ERROR(OutOfMemoryError, "no room"); }}));
  EXPECT_THAT(
      executor_->Summarize().findings,
      ElementsAre(AllOf(IsAt(std::nullopt, last_op_),
                        IsFinding(Describe(Rule::kTooLittleMemory).id, HasSubstr("no room")))));
}

TEST_F(OnMockGpu, WhatNcclCannotCarryGoesThroughTheHost) {
  const at::Tensor tensor = at::ones({2});
  EXPECT_CALL(*host_, Wait).WillOnce([](const PreparedComm&, const IoTensors& tensors) {
    tensors.outputs.at(0).fill_(7);
    return Ok();
  });
  const PreparedComm tagged{.collective = {.kind = kRecv, .peer = 1, .tag = 3},
                            .membership = {0, 2}};
  ASSERT_THAT((*backend_->Launch(tagged, {{tensor}, {tensor}}))->Wait(), IsOk());
  EXPECT_EQ(tensor.sum().item<float>(), 14);

  EXPECT_CALL(*host_, Launch);
  EXPECT_THAT(backend_->Launch({.collective = {.kind = kAllReduce}}, {{tensor.to(c10::kMeta)}}),
              IsOk());
  EXPECT_EQ(script_.log, "");
}

TEST_F(OnMockGpu, HostTensorsStayThereAndArePinnedForAsynchronousCopies) {
  const c10::Device gpu(c10::kCUDA, 3);
  ON_CALL(device_, compute_device).WillByDefault(Return(gpu));
  for (const bool non_blocking : {true, false}) {
    const TestTensor target = builder_.Tensor({4}, DType::kFloat32, "cuda:0");
    builder_.Op("aten::copy_(Tensor(a!) self, Tensor src, bool non_blocking=False) -> Tensor(a!)",
                {target, builder_.Tensor({4}), non_blocking}, {target});
  }
  MakePlan();
  const auto place = [&](int step, int input) {
    return PlaceStorages(plan_, device_).at(plan_.StorageOf(plan_.steps.at(step).inputs.at(input)));
  };
  EXPECT_EQ(place(0, 1).device, gpu);  // As for a job that ran on the CPU.
  ASSERT_TRUE(RanOnGpu(plan_.nodes()));
  device_.KeepHostTensors();
  EXPECT_EQ(place(0, 0).device, gpu);
  EXPECT_TRUE(place(0, 1).device.is_cpu() && place(0, 1).is_pinned);
  EXPECT_TRUE(place(1, 1).device.is_cpu() && !place(1, 1).is_pinned);
}

TEST(ChooseGpu, GoesByTheRequestAndThenByTheLocalRank) {
  using enum DeviceRequest::Kind;
  EXPECT_EQ(*ChooseGpu({}, 8, 5), 5);
  EXPECT_EQ(*ChooseGpu({}, 1, 5), 0);
  EXPECT_EQ(*ChooseGpu({kGpu, 2}, 8, 5), 2);
  EXPECT_EQ(*ChooseGpu({}, 0, 5), std::nullopt);
  EXPECT_EQ(*ChooseGpu({kCpu}, 8, 5), std::nullopt);
  EXPECT_THAT(ChooseGpu({kGpu, 0}, 0, 0), FailsWith(HasSubstr("no CUDA device here")));
  EXPECT_THAT(ChooseGpu({kGpu, 2}, 2, 0), FailsWith(HasSubstr("sees 2 GPUs")));
}

TEST(ChooseGpu, RefusesMoreRanksThanGpus) {
  EXPECT_THAT(CheckGpusDiffer({"a", "b"}), IsOk());
  EXPECT_THAT(CheckGpusDiffer({"", ""}), IsOk());
  EXPECT_THAT(CheckGpusDiffer({"a", "b", "a"}),
              FailsWith(AllOf(HasSubstr("ranks 0 and 2"), HasSubstr("--emulate-peers"))));
  EXPECT_THAT(CheckGpusDiffer({"a", ""}), FailsWith(HasSubstr("only one of ranks 0 and 1")));
}

}  // namespace
}  // namespace et
