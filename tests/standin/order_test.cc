// What a timed pass asks of the GPU, and in which order.

#include <gmock/gmock.h>

#include <set>

#include "et/base/text.h"
#include "et/paths/job_paths.h"
#include "standin/standin.h"

namespace et {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

TestTensor Negated(TraceBuilder& trace, const TestTensor& input) {
  TestTensor result = trace.Tensor(input.shape, DType::kFloat32, input.device);
  trace.Op("aten::neg(Tensor self) -> Tensor", {input}, {result});
  return result;
}

TEST(Order, ComputeOverlapsACallUntilItsResultIsUsed) {
  TraceBuilder trace;
  trace.GroupTable({{.name = "0", .size = 2}});
  const TestTensor gradient = Negated(trace, trace.Tensor({300}));
  trace.Gloo({.inputs = {gradient}, .is_async = true});
  Negated(trace, trace.Tensor({2}));
  Negated(trace, gradient);
  const StandInRun run = ReplayOnStandIns(WriteJob(trace, 2).path());
  ASSERT_EQ(run.ending.status, 0) << run.ending;
  // ProcessGroupNCCL also records an event for its future, which nccl2 does only on request.
  const bool is_nccl2 = Contains(RunProgram({"et_replay", "--version"}).output, "by nccl2");
  EXPECT_EQ(
      OrderOf(run.TimedPass(), {"kernel", "copy", "nccl", "record", "mark", "wait", "sync"}),
      std::string(
          "kernel s0, mark s0 e0, record s0 e1, wait s1 e1, mark s1 e2, nccl s1, mark s1 e3, ") +
          (is_nccl2 ? "kernel s0, wait s0 e3, mark s0 e4, kernel s0"
                    : "record s1 e4, kernel s0, wait s0 e3, mark s0 e5, kernel s0"));
  EXPECT_NEAR(run.Milliseconds(), 0.070, 1e-6);  // A kernel takes 10 us, and a call 50.
}

TEST(Order, AllRanksMakeTheJobsCallsInOneOrder) {
  const StandInRun run = ReplayOnStandIns(Fixture("ddp_2r"));
  ASSERT_EQ(run.logs.size(), 2U) << run.ending;
  Words calls;
  for (const LoggedCall& call : run.TimedPass()) {
    if (call.kind == "nccl") calls.push_back(call.rest);
  }
  EXPECT_EQ(calls, (Words{"AllReduce 256 of 2", "AllReduce 512 of 2", "AllReduce 4 of 2"}));
  EXPECT_EQ(OrderOf(run.logs[0], {"nccl"}), OrderOf(run.logs[1], {"nccl"}));
  EXPECT_EQ(CountCalls(run.TimedPass(), "allocate"), 0);
  EXPECT_EQ(CountCalls(run.TimedPass(), "sync"), 0);
}

TEST(Order, FsdpsSideStreamsOverlapItsCompute) {
  const TemporaryFolder alone = *TemporaryFolder::Create();
  for (const char* name : {"rank-0.json.gz", "rank-1.json.gz"}) {
    std::filesystem::copy(Fixture("fsdp_nccl_2r") / name, alone.path());
  }
  const StandInRun assumed = ReplayOnStandIns(alone.path());
  EXPECT_THAT(assumed.ending.output, HasSubstr("Streams: 1, assumed"));
  for (const auto& [run, line] :
       {std::pair(ReplayOnStandIns(alone.path(), {"--kineto", Fixture("fsdp_nccl_2r")}),
                  "Streams: 4\n"),
        {ReplayOnStandIns(StandInJob("fsdp_without_events_2r")), "Streams: 4, with inferred"}}) {
    ASSERT_THAT(run.ending.output, HasSubstr(line));
    std::set<std::string> computing;
    std::set<std::string> recorded;
    for (const LoggedCall& call : run.TimedPass()) {
      if (call.kind == "kernel") computing.insert(call.stream);
      if (call.kind == "record" || call.kind == "mark") recorded.insert(call.rest);
      EXPECT_TRUE(call.kind != "wait" || recorded.contains(call.rest))
          << "a wait for a stale event";
    }
    EXPECT_EQ(computing.size(), 2U);  // The other two only communicate.
    EXPECT_EQ(CountCalls(run.TimedPass(), "kernel"), CountCalls(assumed.TimedPass(), "kernel"));
    EXPECT_EQ(CountCalls(run.TimedPass(), "sync"), 0);
    EXPECT_LT(run.Milliseconds(), 0.7 * assumed.Milliseconds());
    EXPECT_LT(run.json["ranks"][0]["exposed_communication_ms"].get<double>(),
              0.5 * assumed.json["ranks"][0]["exposed_communication_ms"].get<double>());
  }
}

TEST(TimedPass, DoesNotFillStandIns) {
  TraceBuilder trace;
  for (int layer = 0; layer < 3; ++layer) {
    const TestTensor fused = trace.Tensor({1 << 20});
    trace.Op("acme::fused(Tensor x) -> Tensor", {trace.Tensor({4})}, {fused});
    const TestTensor empty = trace.Tensor({1 << 20});
    trace.Op("aten::empty.memory_format(SymInt[] size, Device? device) -> Tensor",
             {Arg::Ints({1 << 20}), Arg::None()}, {empty});
    trace.Op("aten::add_.Tensor(Tensor(a!) self, Tensor other) -> Tensor(a!)", {empty, fused},
             {empty});
  }
  const TemporaryFolder job = WriteJob(trace);
  EXPECT_EQ(OrderOf(ReplayOnStandIns(job.path()).TimedPass(), {"kernel", "copy"}),
            "kernel s0, kernel s0, kernel s0");
  EXPECT_THAT(ReplayOnStandIns(job.path(), {}, {"ET_STANDIN_MEMORY_MIB=174"}).ending.output,
              HasSubstr("generating 24.0 MiB of input tensors again"));
}

TEST(TimedPass, DoesNotFitTheCpusAttention) {
  const StandInRun run = ReplayOnStandIns(StandInJob("cpu_attention"));
  ASSERT_THAT(run.ending.output, HasSubstr("9 of 9 operators replayed"));
  const Log pass = run.TimedPass();
  EXPECT_EQ(CountCalls(pass, "kernel", "fmha_cutlassF"), 3);
  EXPECT_EQ(CountCalls(pass, "kernel", "fmha_cutlassB"), 3);
  EXPECT_EQ(CountCalls(pass, "copy", "device>device"), 0);
  // PyTorch's backward makes two tensors contiguous, in a job on a GPU too.
  EXPECT_EQ(CountCalls(pass, "kernel", "direct_copy"), 6);
}

TEST(Settings, CudnnSearchesIfTheJobDid) {
  const StandInRun searched = ReplayOnStandIns(StandInJob("cuda_layers"));
  // Three passes, and the search runs the convolution's forward and backward kernel once more.
  EXPECT_GT(CountCalls(searched.logs.at(0), "kernel", "cudnnBackendExecute"),
            3 * CountCalls(searched.TimedPass(), "kernel", "cudnnBackendExecute"));
}

TEST(Settings, MaxConnectionsReachesRanksAndTheReport) {
  EXPECT_THAT(
      ReplayOnStandIns(Fixture("ddp_2r"), {}, {"CUDA_DEVICE_MAX_CONNECTIONS=1"}).ending.output,
      HasSubstr("Streams: 1; CUDA_DEVICE_MAX_CONNECTIONS=1"));
  const StandInRun launched = CertifyOnStandIns(
      Fixture("mlp_step"),
      {"--launcher", "env -u CUDA_DEVICE_MAX_CONNECTIONS RANK=0 WORLD_SIZE=1 MASTER_PORT=28517"},
      {"CUDA_DEVICE_MAX_CONNECTIONS=1"});
  EXPECT_EQ(CountCalls(launched.logs.at(0), "connections", "1"), 1) << launched.ending;
}

TEST(Settings, ARecordingOfTheReplayNamesTheMembersOfEachGroup) {
  const TemporaryFolder out = *TemporaryFolder::Create();
  const TemporaryFolder job = *TemporaryFolder::Create();
  for (int rank = 0; rank < 4; ++rank) {
    TraceBuilder own;
    own.GroupTable({{.name = "0", .size = 4}});
    own.Nccl({.inputs = {own.Tensor({4}, DType::kFloat32, "cuda:0")}}, 1,
             {.name = std::to_string(1 + (rank % 2)),
              .position = rank / 2,
              .start = rank % 2,
              .stride = 2});
    ASSERT_TRUE(
        WriteAtomically(job.path() / ("rank-" + std::to_string(rank) + ".json"), own.Json()).ok());
  }
  const StandInRun run = ReplayOnStandIns(job.path(), {"--et", "--output-path", out.path()});
  ASSERT_EQ(run.ending.status, 0) << run.ending;
  const Ending comms = RunProgram({"et_trace", "comms", ReplayRecordingPath(out.path(), 3)});
  EXPECT_THAT(comms.output, HasSubstr("on [1, 3] (recorded)"));
  EXPECT_THAT(run.ending.output, Not(HasSubstr("Gloo")));
}

}  // namespace
}  // namespace et
