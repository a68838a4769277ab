#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "et/builder/build_program.h"
#include "et/compare/comparisons.h"
#include "et/driver/verify_collectives.h"
#include "et/replay/executor.h"
#include "et/replay/prep_comms.h"
#include "et/replay/rank_device.h"
#include "et/rules/job_analysis.h"
#include "et/testing/mock_comm_backend.h"
#include "et/testing/trace_builder.h"
#include "support/chakra_files.h"
#include "support/noted_job.h"
#include "support/programs.h"

namespace et {

// Every rule has a case that it accepts, and the same case broken in one place, which it rejects.
// The switch below has no default, so a rule without them does not compile.
namespace {

using enum CollectiveKind;
using Ids = std::set<std::string>;
using Script = std::function<void(TraceBuilder&, int rank)>;

constexpr std::string_view kNeg = "aten::neg(Tensor self) -> Tensor";

Ids IdsOf(const Findings& findings) {
  Ids ids;
  for (const Finding& finding : findings) ids.emplace(Describe(finding.rule).id);
  return ids;
}

class Case {
 public:
  explicit Case(bool is_broken) : is_broken_(is_broken) {}

  Ids Run(Rule rule) {
    using enum Rule;
    switch (rule) {
      case kMissingRank:
        Ranks(2, AllReduce);
        if (is_broken_) std::filesystem::remove(File("rank-1.json"));
        return Static();
      case kDoubledRank:
      case kRankOutsideJob:
        Ranks(2, AllReduce);
        if (is_broken_) {
          std::filesystem::copy(File("rank-1.json"),
                                File(rule == kDoubledRank ? "rank_1.json" : "rank-5.json"));
        }
        return Static();
      case kPartOfLargerJob:
        Ranks(2, AllReduce);
        return Static(Pick<Words>({}, {"--rank", "1"}));
      case kRanksLeftOut:
        Ranks(2, AllReduce);
        if (is_broken_) std::filesystem::remove(File("rank-1.json"));
        return Static({"--some-ranks"});
      case kDryRunInDoubt:
        Ranks(2, Negate);
        for (int rank = 0; rank < 2; ++rank) {
          Notes(
              rank,
              fmt::format(
                  R"({{"et_replay_notes":1,"pid":100,"rank":{},"world_size":2,"dry_run":true,"late":true}}
                                     {{"group":"0","ranks":[0,1]}}
                                     {{"call":0,"name":"c10d::allreduce_","group":"0","dtypes":["float32"],"inputs":[{}]}})",
                  rank, Odd(rank, 4, 8)));
        }
        return Static();
      case kSharedGpu:
        Ranks(2, Negate);
        for (int rank = 0; rank < 2; ++rank) {
          Notes(rank,
                fmt::format(
                    R"({{"et_replay_notes":1,"pid":100,"rank":{},"world_size":2,"dry_run":true}}
                     {{"gpu_memory":1,"place_of_gpu":"GPU {}"}})",
                    rank, Pick(rank, 0)));
        }
        return Static();
      case kUnreadJob:
        Ranks(1, Negate);
        std::filesystem::create_directory(File("more"));
        if (is_broken_) std::filesystem::create_symlink("nowhere", File("more/job"));
        return Static({"--recursive"});

      case kCopiedRank:
        return WithHeaders(Pick(101, 100), "00:00:00", 1001);
      case kDifferentRuns:
        return WithHeaders(101, Pick("00:00:00", "00:00:09"), Pick(1001, 10001));
      case kClocksApart:
        return WithHeaders(101, Pick("02:00:00", "00:07:00"), 99001);

      case kChakraRecord:
        Write("job.0.et", Pick(wire::Header(), {}) + wire::Compute(1) + wire::Compute(2));
        return Static();
      case kChakraDangling:
        return ChakraJob(wire::Compute(1) + wire::Compute(2, {Pick(1, 0)}));
      case kChakraCycle:
        return ChakraJob(wire::Compute(1, Pick<std::vector<int>>({}, {2})) + wire::Compute(2, {1}));
      case kChakraAttribute:
      case kChakraAttributeType: {
        const std::string size = wire::Attr("comm_size", Pick(wire::kInt64, wire::kUInt64), 64);
        return ChakraJob(wire::Node(1, 7, {},
                                    wire::OnGpu() + wire::Attr("comm_type", wire::kInt64, 0) +
                                        (rule == kChakraAttribute ? Pick(size, {}) : size)));
      }
      case kChakraUnmodelled:
        return ChakraJob(wire::Collective(1, {}, 64, "0", Pick(2, 9)));
      case kChakraGroup:
        Write("groups.json", R"({"1": [0, 1]})");
        return ChakraJob(wire::Collective(1, {}, 64, Pick("1", "2")));
      case kChakraLimitsSimulator:
        return ChakraJob(Pick(wire::Compute(1), wire::Node(1, 4, {}, "")));
      case kChakraRace: {
        Write("groups.json", R"({"1": [0, 1]})");
        const auto calls = [&](int peer, const std::vector<int>& after, const std::string& first,
                               const std::string& second) {
          return wire::Transfer(1, true, peer) + wire::Collective(2, {}, 8, first) +
                 wire::Collective(3, after, 8, second) + wire::Transfer(4, false, peer);
        };
        return ChakraJob(calls(1, {1}, "0", "1"), calls(0, {1}, Pick("0", "1"), Pick("1", "0")));
      }

      case kReplayerFailed:
        Ranks(1, Negate);
        return Check({"--replayer", Pick("cp {trace}/* {out}", ": {out}")});
      case kReplayerOperators:
      case kReplayerCalls:
      case kReplayerBuffers:
      case kReplayerUnjudged:
        return Replayed(rule);

      case kSalvaged: {
        Ranks(1, Negate);
        if (is_broken_) {
          Write("rank-0.json", Replaced(*ReadFile(File("rank-0.json")), "},\n", "},,\n"));
        }
        return IdsOf(AnalyzeJob(folder_.path(), {.salvages = true})->findings);
      }
      case kNotesCutOff:
      case kNotesOfAnotherRun:
      case kNoWholeStep:
        Ranks(1, Negate);
        Notes(0, "", rule == kNotesOfAnotherRun ? Pick(100, 101) : 100,
              !is_broken_ || rule == kNotesOfAnotherRun ? "true}"
              : rule == kNoWholeStep                    ? "false}"
                                                        : "tr");
        return Static();
      case kHeavierStep:
      case kEvaluationLeftOut:
        return Later(Pick<std::string>(
            "", fmt::format(R"({{"heavier_step":5,"evaluates":{}}})", rule == kEvaluationLeftOut)));
      case kRaisedLater:
        return Later(Pick("", R"({"raised":true})"), /*exits=*/!is_broken_);
      case kDoesNotFit:
      case kMayNotFit:
        Ranks(1, Negate);
        Notes(0, fmt::format(R"({{"gpu_memory":{0},"reserved":{0}}})",
                             Pick<std::int64_t>(1, rule == kDoesNotFit ? 100 : 78) << 30));
        return Static({"--machine", "h100"});
      case kNotExited:
        return Later("", /*exits=*/!is_broken_);
      case kGraphsBeginLater:
        return Later(Pick("", R"({"captured_after":3})"), /*exits=*/true);
      case kIdleOptimizer:
        Ranks(1, Negate);
        Notes(0, is_broken_ ? R"({"idle_optimizer":64})" : "");
        return Static();
      case kUsedInFlight:
        Notes(0, fmt::format(R"({{"call":0,"op":2,"name":"c10d::allreduce_"}}
                                {{"wait":0,"after":{0}}}
                                {{"waited":0,"after":{0}}})",
                             Pick(3, 4)));
        return Job(1, [](TraceBuilder& trace, int) {
          World(trace, 1);
          const TestTensor buffer = trace.Tensor({4});
          trace.Gloo({.inputs = {buffer}, .is_async = true});
          trace.Op(kNeg, {buffer}, {trace.Tensor({4})});
        });
      case kCallsOnThreads:
        return Job(2, [&](TraceBuilder& trace, int rank) {
          trace.GroupTable({{.name = "0", .size = 2}, {.name = "1", .members = {0, 1}}});
          Negate(trace, rank);
          std::string records = R"({"group":"0","ranks":[0,1]})"
                                "\n"
                                R"({"group":"1","ranks":[0,1]})";
          for (const int turn : {0, 1}) {
            const int group = Odd(rank, turn, 1 - turn);
            trace.OnThread(1 + group);
            trace.Gloo({.inputs = {trace.Tensor({4 + group})}});
            records += fmt::format(
                "\n"
                R"({{"call":{},"op":{},"name":"c10d::allreduce_","group":"{}"}})",
                turn, 3 + (2 * turn), group);
          }
          Notes(rank, records);
        });
      case kModuleOrderDiffers:
        return Job(2, [&](TraceBuilder& trace, int rank) {
          World(trace, 2);
          std::string records = R"({"group":"0","ranks":[0,1]})";
          for (const int turn : {0, 1}) {
            trace.Gloo({.inputs = {trace.Tensor({4})}});
            records += fmt::format(R"(
                {{"place":{0},"module":"layers.{1}"}}
                {{"call":{0},"turn":{0},"place":{0},"name":"c10d::allreduce_","group":"0","in_forward":true}})",
                                   turn, Odd(rank, turn, 1 - turn));
          }
          Notes(rank, records);
        });
      case kReplicasDrift:
      case kUnsyncedParameter:
      case kSwappedContents:
      case kBranchDiffers:
      case kUnneededReductions:
      case kReplicasMayDrift:
        return Replicas(rule);
      case kTimeMissing:
        Notes(0, fmt::format(R"({{"op":1,"ns":{}}})", Pick<std::int64_t>(1, 1'000'000'000'000)));
        return Custom("twice", {"--load-library", ET_CUSTOM_OPERATORS});
      case kTimeNotTheJobs:
        return Replay([&](TraceBuilder& trace) {
          trace.Op(Pick("aten::neg(Tensor self) -> Tensor",
                        "fbgemm::asynchronous_complete_cumsum(Tensor t_in) -> Tensor"),
                   {trace.Tensor({4}, DType::kInt64)}, {trace.Tensor({Pick(4, 5)}, DType::kInt64)});
        });
      case kEmptyFile:
        return Rewritten([](const std::string&) { return ""; });
      case kCutOff:
        return Rewritten([](const std::string& text) { return text.substr(0, text.size() - 30); });
      case kInvalidJson:
        return Edited("\"outputs\": {", "\"outputs\" {");
      case kMissingKey:
        return Edited("\"outputs\"", "\"results\"");
      case kUnknownSchema:
        return Edited("1.1.1", "2.0.0");
      case kNewerSchema:
        return Edited("1.1.1", "1.2.0");
      case kUnescapedLabel:
        return Alone([&](TraceBuilder& trace) { trace.Label(Pick("a b", "a\"b")); });
      case kMissingResource:
        std::filesystem::create_directory(File("rank-0_resources"));
        Write(Pick("rank-0_resources/kernel.py", "rank-0_resources/other.py"), "");
        return Alone([](TraceBuilder& trace) {
          trace.BeginLabel("kernel");
          trace.Attr("kernel_file", "cache/kernel.py");
          trace.End();
        });
      case kLimitPassed:
        Ranks(1, Negate);
        return Static({"--max-nodes", Pick("3", "2")});
      case kUnreadableFile:
        Ranks(1, Negate);
        RunProgram({"gzip", File("rank-0.json")});
        if (is_broken_) {
          std::string zipped = *ReadFile(File("rank-0.json.gz"));
          ++zipped.end()[-8];  // The checksum.
          Write("rank-0.json.gz", zipped);
        }
        return Static();
      case kNoOperator:
        return Job(1, [&](TraceBuilder& trace, int rank) {
          if (!is_broken_) Negate(trace, rank);
        });

      case kClashingIds:
        return Edited("\"id\": 7,", "\"id\": 2,");
      case kParentCycle:
        return Edited("\"ctrl_deps\": 2", "\"ctrl_deps\": 7");
      case kMissingRoot:
        return Edited("|process]", "|other]");
      case kMissingParent:
        return Edited("\"ctrl_deps\": 2", "\"ctrl_deps\": 99");
      case kUnsetParent:
        return Edited("\"ctrl_deps\": 2", "\"ctrl_deps\": 0");
      case kWorkerIds:
      case kWorkersMixedIn: {
        TraceBuilder trace;
        trace.Label("enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__");
        const NodeId fetch = trace.Label("fetch");
        Negate(trace, 0);
        const NodeId own = trace.Label("step");
        const auto key = [](NodeId id) { return fmt::format("\"id\": {},", id); };
        Write("rank-0.json", Replaced(trace.Json(), key(own), key(Pick(own, fetch))));
        return Check({});
      }

      case kArgumentCount:
        return Edited("(Tensor self)", "(Tensor self, int dim)");
      case kArgumentType:
        return Edited("(Tensor self)", "(int self)");
      case kRaggedArrays:
        return Edited("\"shapes\": [[4]]", "\"shapes\": [[4],[]]");
      case kUnreadableOpSchema:
        return Edited(" -> Tensor", " Tensor");
      case kElementCount:
        return WithTensor([](TestTensor& tensor) { tensor.numel = 5; });
      case kNegativeSize:
        return WithTensor([](TestTensor& tensor) { tensor.offset = -1; });
      case kItemSize:
        return WithTensor([](TestTensor& tensor) { tensor.item_size = 2; });
      case kUnknownDType:
        return WithTensor([](TestTensor& tensor) { tensor.type_name = "posit"; });
      case kTensorTooLarge:
        Ranks(1, Negate);
        return Static({"--max-tensor-size", Pick("16", "15")});

      case kContradictsProducer:
        return Alone([&](TraceBuilder& trace) {
          const TestTensor result = trace.Tensor({4});
          trace.Op(kNeg, {trace.Tensor({4})}, {result});
          trace.Op(kNeg, {Pick(result, trace.Recycled(result, {8}))}, {trace.Tensor({Pick(4, 8)})});
        });

      case kHiddenWork:
      case kSuspectedWork:
        return Alone([&](TraceBuilder& trace) {
          const TestTensor input = trace.Tensor({4});
          const TestTensor buffer = trace.Tensor({4});
          trace.BeginLabel("Fused", {input}, rule == kHiddenWork ? 0 : 7);
          trace.Op("aten::empty_like(Tensor self) -> Tensor", {input}, {buffer});
          if (!is_broken_) {
            trace.Op("aten::copy_(Tensor(a!) self, Tensor src) -> Tensor(a!)", {buffer, input},
                     {buffer});
          }
          trace.Op(kNeg, {buffer}, {trace.Tensor({4})});
          trace.End();
        });
      case kUnaccountedTime:
      case kKernelNotReplayed:
        Write("kineto.json", fmt::format(R"({{"traceEvents": [
            {{"ph": "X", "cat": "cpu_op", "name": "aten::neg", "tid": 1, "ts": 10, "dur": 5}},
            {{"ph": "X", "cat": "cpu_op", "name": "aten::neg", "tid": 1, "ts": 30, "dur": 5}},
            {{"ph": "X", "cat": "cuda_runtime", "tid": 1, "ts": {}, "args": {{"correlation": 1}}}},
            {{"ph": "X", "cat": "kernel", "name": "fused", "dur": 9, "args": {{"correlation": 1}}}}
            ]}})",
                                         Pick(12, 20)));
        Ranks(1, [](TraceBuilder& trace, int rank) {
          Negate(trace, rank);
          Negate(trace, rank);
        });
        return rule == kUnaccountedTime ? Static() : Check({});
      case kRecordedWithoutData:
        return Alone([&](TraceBuilder& trace) {
          const Dims shape = {Pick(2, 200)};
          trace.Op(kNeg, {trace.Tensor(shape, DType::kFloat32, "meta")},
                   {trace.Tensor(shape, DType::kFloat32, "meta")});
        });

      case kSymmetricMemory:
        return Alone([&](TraceBuilder& trace) {
          trace.Op(
              Pick<std::string_view>(kNeg, "symm_mem::one_shot_all_reduce(Tensor input) -> Tensor"),
              {trace.Tensor({4})}, {trace.Tensor({4})});
        });
      case kUnreadableCollective:
        return Edited("\"allreduce\"", "\"allinduce\"", AllReduce, 2);
      case kUndeclaredGroup:
        return Job(3, [&](TraceBuilder& trace, int rank) {
          World(trace, 3);
          Negate(trace, rank);
          if (rank == 1 || (is_broken_ && rank == 2)) return;
          if (!is_broken_) trace.GroupTable({{.name = "ends", .members = {0, 2}}});
          trace.Nccl({.inputs = {trace.Tensor({4})}}, 1, {"ends", "", 2, rank / 2, -1, -1});
        });
      case kPeerOutsideGroup:
        return Pair([&](TraceBuilder& trace, int rank) -> TestCall {
          return {rank == 0 ? kSend : kRecv, {trace.Tensor({4})}, {}, rank == 0 ? Pick(1, 2) : 0};
        });
      case kRootOutsideGroup:
        return Pair([&](TraceBuilder& trace, int) -> TestCall {
          return {kBroadcast, {trace.Tensor({4})}, {}, Pick(1, 2)};
        });
      case kSplits:
        return Pair([&](TraceBuilder& trace, int) { return AllToAll(trace, {2, Pick(2, 3)}); });
      case kBufferSizes:
        return Pair([&](TraceBuilder& trace, int) -> TestCall {
          return {kAllGatherIntoTensor, {trace.Tensor({4})}, {trace.Tensor({Pick(8, 9)})}};
        });
      case kRecordDisagrees:
        return Edited("\"allreduce\"", "\"reduce\"", AllReduce, 2);
      case kUnreadableGroupTable:
        return Edited("}]\"", "}\"", AllReduce, 2);
      case kGroupMembership:
        return Job(2, [&](TraceBuilder& trace, int rank) {
          World(trace, 2);
          trace.Nccl({.inputs = {trace.Tensor({4})}}, 1, {.position = Pick(rank, 1 - rank)});
        });

      case kGroupTablesDisagree:
        return Job(3, [&](TraceBuilder& trace, int rank) {
          AllReduceOf(trace, rank, 3);
          const std::vector<int> members =
              rank == 1 && is_broken_ ? std::vector{0, 1, 2} : std::vector{0, 1};
          if (rank < 2) trace.GroupTable({{.name = "1", .members = members}});
        });
      case kKindDiffers:
        return Pair([&](TraceBuilder& trace, int rank) -> TestCall {
          return {Odd(rank, kAllReduce, kBroadcast), {trace.Tensor({4})}};
        });
      case kDTypeDiffers:
        return Pair([&](TraceBuilder& trace, int rank) -> TestCall {
          return {.inputs = {trace.Tensor({4}, Odd(rank, DType::kFloat32, DType::kInt32))}};
        });
      case kSizeDiffers:
        return Pair([&](TraceBuilder& trace, int rank) -> TestCall {
          return {.inputs = {trace.Tensor({Odd(rank, 4, 5)})}};
        });
      case kRootDiffers:
        return Pair([&](TraceBuilder& trace, int rank) -> TestCall {
          return {kBroadcast, {trace.Tensor({4})}, {}, Odd(rank, 0, 1)};
        });
      case kMissingCollective:
        return AllReduces({4, 5}, {4});
      case kOrderDiffers:
        return AllReduces({4, 5}, {5, 4});
      case kAllToAllPair:
        return Pair([&](TraceBuilder& trace, int rank) {
          return AllToAll(trace, Odd<Dims>(rank, {2, 2}, {1, 3}));
        });
      case kUnmatchedTransfer:
        return Pair([&](TraceBuilder& trace, int rank) -> TestCall {
          return {rank == 0 ? kSend : kRecv, {trace.Tensor({Odd(rank, 4, 5)})}, {}, 1 - rank};
        });
      case kDeadlock:
        return Job(2, [&](TraceBuilder& trace, int rank) {
          trace.GroupTable({{.name = "0", .size = 2}, {.name = "1", .members = {0, 1}}});
          for (const char* const group : {Odd(rank, "0", "1"), Odd(rank, "1", "0")}) {
            trace.Nccl({.inputs = {trace.Tensor({4})}}, 1, {group, "", 2, rank});
          }
        });
      case kNoGroupFits:
        return Job(3, [&](TraceBuilder& trace, int rank) {
          World(trace, 3);
          if (rank < 2) trace.GroupTable({{.name = "1", .members = {0, 1}}});
          Negate(trace, rank);
          if (rank < 2) trace.Gloo({.inputs = {trace.Tensor({Odd(rank, 4, 5)})}});
        });
      case kAmbiguousGroup:
        return Mesh(/*declares=*/true, [&](int rank) { return Pick(4 + (rank / 2), 4); });
      case kUnlistedGroups:
        return Mesh(/*declares=*/!is_broken_, [](int rank) { return 4 + (rank / 2); });
      case kOneMemberFit:
        return Job(2, [&](TraceBuilder& trace, int rank) {
          trace.GroupTable(
              {{.name = "0", .size = 2}, {.name = std::to_string(rank + 1), .members = {rank}}});
          Negate(trace, rank);
          if (is_broken_) trace.Gloo({.inputs = {trace.Tensor({4 + rank})}});
          trace.Gloo({kAllGatherIntoTensor, {trace.Tensor({4})}, {trace.Tensor({8})}});
        });
      case kNeverEnded:
        return Job(2, [&](TraceBuilder& trace, int rank) {
          World(trace, 2);
          trace.Gloo({.inputs = {trace.Tensor({4})}});
          if (rank == 0 || !is_broken_) trace.StartGloo({.inputs = {trace.Tensor({4})}});
        });
      case kComputeDiffers:
        return Job(2, [&](TraceBuilder& trace, int rank) {
          AllReduce(trace, rank);
          const int rows = rank == 0 ? 2 : Pick(8, 9);
          trace.Op("aten::mm(Tensor self, Tensor mat2) -> Tensor",
                   {trace.Tensor({rows, 3}), trace.Tensor({3, 2})}, {trace.Tensor({rows, 2})});
        });
      case kReductionDiffers:
        return Job(2, [&](TraceBuilder& trace, int rank) {
          World(trace, 2);
          trace.Op(
              "_c10d_functional::all_reduce(Tensor input, str reduce_op, str group_name) -> Tensor",
              {trace.Tensor({4}), Odd(rank, "sum", "max"), "0"}, {trace.Tensor({4})});
        });

      case kOutputDiffers:
        return Replay([&](TraceBuilder& trace) {
          trace.Op(kNeg, {trace.Tensor({4})}, {trace.Tensor({Pick(4, 5)})});
        });
      case kDataDependentShape:
        return Replay([&](TraceBuilder& trace) {
          trace.Op("aten::nonzero(Tensor self) -> Tensor", {trace.Tensor({4})},
                   {trace.Tensor({Pick(3, 5), 1}, DType::kInt64)});
        });
      case kOperatorFailed:
        return Replay([&](TraceBuilder& trace) {
          trace.Op("aten::mm(Tensor self, Tensor mat2) -> Tensor",
                   {trace.Tensor({2, 3}), trace.Tensor({Pick(3, 4), 2})}, {trace.Tensor({2, 2})});
        });
      case kStoodIn:
        return Custom("twice", Pick<Words>({"--load-library", ET_CUSTOM_OPERATORS}, {}));
      case kSkipped:
        return Custom("twice", {"--load-library", ET_CUSTOM_OPERATORS, "--skip",
                                Pick("sample::other", "sample::twice")});
      case kCrash:
        return Custom(Pick("twice", "crash"), {"--load-library", ET_CUSTOM_OPERATORS});
      case kStall:
        return Custom(Pick("twice", "hang"),
                      {"--load-library", ET_CUSTOM_OPERATORS, "--timeout", Pick("60", "1")});
      case kLibraryNotLoaded:
        return Custom("twice", {"--load-library", Pick(ET_CUSTOM_OPERATORS, "absent.so")});
      case kInnerCallsMissing:
        return Replay(
            [&](TraceBuilder& trace) {
              const TestTensor input = trace.Tensor({65536});
              const TestTensor result = trace.Tensor({65536});
              trace.BeginOp("sample::unless_set(Tensor self, Tensor flag) -> Tensor",
                            {input, trace.Tensor({1}, DType::kBool)});
              if (is_broken_) {
                trace.Op("aten::mul.Scalar(Tensor self, Scalar other) -> Tensor", {input, 2},
                         {result});
              }
              trace.End({result});
            },
            {"--load-library", ET_CUSTOM_OPERATORS});
      case kUpsetByValues:
        if (!is_broken_) return Custom("twice", {"--load-library", ET_CUSTOM_OPERATORS});
        return Replay(
            [&](TraceBuilder& trace) {
              trace.Op("sample::lookup(Tensor self, Tensor rows) -> Tensor",
                       {trace.Tensor({4}), trace.Tensor({4}, DType::kInt64)}, {trace.Tensor({4})});
            },
            {"--load-library", ET_CUSTOM_OPERATORS});
      case kModuleNotImported:
        return Custom("twice", {"--load-library", ET_CUSTOM_OPERATORS, "--import",
                                Pick("json", "no_such_module")});
      case kDeviceComputesNothing:
        return IdsOf(NoticesOf({.computes_results = !is_broken_}));
      case kTooFewGpus: {
        Findings notices;
        std::ignore = AgreeOnDevice({}, {"a", Pick("b", "a")}, notices);
        return IdsOf(notices);
      }
      case kTooLittleMemory:
        return Replay([&](TraceBuilder& trace) {
          const Dims shape = {Pick<std::int64_t>(4, std::int64_t{1} << 44)};
          trace.Op(kNeg, {trace.Tensor(shape)}, {trace.Tensor(shape)});
        });
      case kStridesDiffer:
        return Replay([&](TraceBuilder& trace) {
          trace.Op(kNeg, {trace.Tensor({2, 3})},
                   {trace.View(trace.Tensor({6}), {2, 3}, 0, Pick<Dims>({3, 1}, {1, 2}))});
        });

      // These guard the replayer itself, so no trace can break them.
      case kWrongCollectiveResult:
      case kCollectiveFailed:
      case kDetachedBuffer:
        return WithMockBackend(rule);
      case kModesDisagree:
        return IdsOf(CompareModes({.evidence = {.executed = {1}}}, {.evidence = {.executed = {2}}},
                                  {.evidence = {.executed = Pick<Dims>({1, 2}, {1})}}));
      case kRecyclingChangesResults:
        return IdsOf(CompareRecycling({.evidence = {.checksums = {{1, 5, 5}}}},
                                      {.evidence = {.checksums = {{1, Pick(5.0, 4.0), 5}}}}));
      case kRecordingDiffers: {
        TraceBuilder job;
        const NodeId neg = job.Op(kNeg, {job.Tensor({4})});
        TraceBuilder replay;
        replay.Op(kNeg, {replay.Tensor({Pick(4, 5)})});
        return IdsOf(CompareRecording(*BuildProgram({job.Build()}), {.run_as_recorded = {neg}},
                                      replay.Build())
                         .missing_operators);
      }

      case kFilteredRun:
        Ranks(1, Negate);
        return Static({Pick("--gtest_filter=Static.*", "--gtest_filter=*Graph*")});
      case kStaleExpectation:
        Ranks(1, Negate);
        Write("list", Pick("GRAPH-004", "GRAPH-005"));
        return Static({"--expect-failures", File("list")});
      case kVanishedJob:
        Ranks(1, Negate);
        Static({"--recursive", "--write-baseline", File(".kept")});
        std::filesystem::create_directory(File(".kept/gone"));
        if (is_broken_) std::filesystem::copy(File(".kept/baseline.json"), File(".kept/gone"));
        return Static({"--recursive", "--baseline", File(".kept")});
    }
    return {};
  }

 private:
  static void World(TraceBuilder& trace, int size) {
    trace.GroupTable({{.name = "0", .size = size}});
  }

  // Its node is 7, under the thread's node 2.
  static void Negate(TraceBuilder& trace, int /*rank*/) {
    trace.Op(kNeg, {trace.Tensor({4})}, {trace.Tensor({4})});
  }

  static void AllReduceOf(TraceBuilder& trace, int rank, int size) {
    World(trace, size);
    trace.Nccl({.inputs = {trace.Tensor({4})}}, 1, {.size = size, .position = rank});
  }
  static void AllReduce(TraceBuilder& trace, int rank) { AllReduceOf(trace, rank, 2); }

  static TestCall AllToAll(TraceBuilder& trace, const Dims& in_splits) {
    return {kAllToAllSingle, {trace.Tensor({4})}, {trace.Tensor({4})}, 0, 0, in_splits, {2, 2}};
  }

  static std::string Replaced(std::string text, const std::string& from, const std::string& to) {
    return text.replace(text.find(from), from.size(), to);
  }

  template <typename T>
  T Pick(T healthy, T broken) const {
    return is_broken_ ? std::move(broken) : std::move(healthy);
  }

  // Only rank 1 is broken.
  template <typename T>
  T Odd(int rank, T healthy, T broken) const {
    return rank == 1 && is_broken_ ? std::move(broken) : std::move(healthy);
  }

  std::filesystem::path File(const std::string& name) const { return folder_.path() / name; }

  void Write(const std::string& name, const std::string& text) const {
    ASSERT_TRUE(WriteAtomically(File(name), text).ok());
  }

  // TraceBuilder's traces are of process 100, and number their records from 1.
  void Notes(int rank, const std::string& records, int pid = 100,
             std::string_view end = "true}") const {
    Write(fmt::format("rank-{}.notes", rank),
          fmt::format("{{\"et_replay_notes\":1,\"pid\":{}}}\n{}\n{{\"end\":{}", pid, records, end));
  }

  Ids Replicas(Rule rule) const {
    using enum Rule;
    return Job(2, [&](TraceBuilder& trace, int rank) {
      World(trace, 2);
      NotedRank job(trace, rank, /*is_declared=*/rule != kUnsyncedParameter);
      const TestTensor gradient = job.Gradient();
      if (!is_broken_ || rule > kUnsyncedParameter) job.AllReduce(gradient);
      if (is_broken_ && rule == kUnneededReductions) job.AllReduce(gradient);
      job.Update(gradient);
      const TestTensors metrics = {job.Forward("maximum"), job.Forward("minimum")};
      if (rule == kBranchDiffers) job.AllReduceIf(Pick(gradient, metrics[0]));
      for (int turn = 0; turn < 2 && rule == kSwappedContents; ++turn) {
        job.AllReduce(metrics[Odd(rank, turn, 1 - turn)]);
      }
      std::string records = job.Records();
      if (rule == kReplicasMayDrift) {
        records.insert(records.find(R"("before")"),
                       fmt::format(R"("history":{},)", Odd(rank, 1, 2)));
        Write(fmt::format("rank-{}.notes", rank),
              "{\"et_replay_notes\":1,\"pid\":100,\"dry_run\":true}\n" + records +
                  "\n{\"end\":true}");
      } else {
        Notes(rank, records);
      }
    });
  }

  // Checks a job whose notes go on with `records` after the recorded step.
  Ids Later(const std::string& records, bool exits = true) const {
    Ranks(1, Negate);
    Notes(0, "", 100,
          fmt::format("true}}\n{}\n{}\n{}", R"({"et_replay_notes":1,"after_step":true})", records,
                      exits ? R"({"exited":true})" : ""));
    return Static();
  }

  void Ranks(int count, const Script& script) const {
    for (int rank = 0; rank < count; ++rank) {
      TraceBuilder trace;
      script(trace, rank);
      Write(fmt::format("rank-{}.json", rank), trace.Json());
    }
  }

  Ids Check(const Words& flags) const {
    const Certified certified = Certify(folder_.path(), flags);
    if (certified.json.is_null()) return {"no certificate: " + certified.ending.output};
    Ids ids;
    for (const auto& job : certified.json.value("jobs", nlohmann::json::array({certified.json}))) {
      for (const auto& finding : job.at("findings")) {
        ids.insert(finding.at("rule").get<std::string>());
      }
    }
    return ids;
  }

  Ids Static(Words flags = {}) const {
    flags.insert(flags.end(), {"--level", "static"});
    return Check(flags);
  }

  Ids ChakraJob(const std::string& first, const std::string& second = "") const {
    Write("job.0.et", wire::Header() + first);
    Write("job.1.et", wire::Header() + (second.empty() ? first : second));
    return Static();
  }

  // The replayer leaves a trace that differs from the job's as `rule` forbids.
  Ids Replayed(Rule rule) const {
    const auto text = [&](bool is_replay) {
      const auto breaks = [&](Rule own) { return is_broken_ && is_replay && rule == own; };
      TraceBuilder trace;
      World(trace, 1);
      const TestTensor result = trace.Tensor({4});
      trace.Op(kNeg, {trace.Tensor({4})}, {result});
      if (breaks(Rule::kReplayerOperators)) trace.Op(kNeg, {result}, {trace.Tensor({5})});
      if (is_broken_ && rule == Rule::kReplayerUnjudged) {
        trace.Label("## Call CompiledFxGraph f ##");
      }
      if (!breaks(Rule::kReplayerCalls)) {
        trace.Gloo({.inputs = {breaks(Rule::kReplayerBuffers) ? trace.Tensor({4}) : result}});
      }
      return trace.Json();
    };
    Write("rank-0.json", text(false));
    const Result<TemporaryFolder> replay = TemporaryFolder::Create();
    EXPECT_TRUE(WriteAtomically(replay->path() / "rank-0.json", text(true)).ok());
    return Check({"--replayer", "cp " + replay->path().string() + "/* {out}"});
  }

  Ids Job(int ranks, const Script& script) const {
    Ranks(ranks, script);
    return Static();
  }

  Ids Alone(const std::function<void(TraceBuilder&)>& script) const {
    return Job(1, [&](TraceBuilder& trace, int rank) {
      Negate(trace, rank);
      script(trace);
    });
  }

  Ids Rewritten(const std::function<std::string(const std::string&)>& edit,
                const Script& script = Negate, int ranks = 1) const {
    Ranks(ranks, script);
    if (is_broken_) Write("rank-0.json", edit(*ReadFile(File("rank-0.json"))));
    return Static();
  }

  Ids Edited(const std::string& from, const std::string& to, const Script& script = Negate,
             int ranks = 1) const {
    return Rewritten([&](const std::string& text) { return Replaced(text, from, to); }, script,
                     ranks);
  }

  // Rank 1's header is given. Rank 0 is process 100, from midnight, 1,001 ms after its host began.
  Ids WithHeaders(int pid, const std::string& time, int start_ms) const {
    Ranks(2, AllReduce);
    Write("rank-0.json",
          Replaced(*ReadFile(File("rank-0.json")), "\"start_ts\": 1000", "\"start_ts\": 1001"));
    const std::string text = Replaced(
        *ReadFile(File("rank-1.json")), R"(100, "time": "2025-01-01 00:00:00", "start_ts": 1000)",
        fmt::format(R"({}, "time": "2025-01-01 {}", "start_ts": {})", pid, time, start_ms));
    Write("rank-1.json",
          Replaced(text, "\"finish_ts\": 2000", fmt::format("\"finish_ts\": {}", start_ms + 999)));
    return Static();
  }

  Ids WithTensor(const std::function<void(TestTensor&)>& spoil) const {
    return Alone([&](TraceBuilder& trace) {
      TestTensor input = trace.Tensor({4});
      if (is_broken_) spoil(input);
      trace.Op(kNeg, {input}, {trace.Tensor({4})});
    });
  }

  // Two ranks that issue one call in NCCL's records.
  Ids Pair(const std::function<TestCall(TraceBuilder&, int rank)>& call) const {
    return Job(2, [&](TraceBuilder& trace, int rank) {
      World(trace, 2);
      trace.Nccl(call(trace, rank), 1, {.position = rank});
    });
  }

  Ids AllReduces(const Dims& sizes, const Dims& broken_sizes) const {
    return Job(2, [&](TraceBuilder& trace, int rank) {
      World(trace, 2);
      int sequence = 0;
      for (const std::int64_t size : Odd(rank, sizes, broken_sizes)) {
        trace.Nccl({.inputs = {trace.Tensor({size})}}, ++sequence, {.position = rank});
      }
    });
  }

  // Four ranks in two pairs, with a Gloo all-reduce each.
  Ids Mesh(bool declares, const std::function<int(int rank)>& size) const {
    return Job(4, [&](TraceBuilder& trace, int rank) {
      World(trace, 4);
      const int first = rank / 2 * 2;
      if (declares) {
        trace.GroupTable({{.name = std::to_string(1 + first), .members = {first, first + 1}}});
      }
      trace.Gloo({.inputs = {trace.Tensor({size(rank)})}});
    });
  }

  Ids Replay(const std::function<void(TraceBuilder&)>& script, const Words& flags = {}) const {
    Ranks(1, [&](TraceBuilder& trace, int) { script(trace); });
    return Check(flags);
  }

  Ids Custom(const std::string& name, const Words& flags) const {
    return Replay(
        [&](TraceBuilder& trace) {
          trace.Op("sample::" + name + "(Tensor self) -> Tensor", {trace.Tensor({4})},
                   {trace.Tensor({4})});
        },
        flags);
  }

  // One rank that all-reduces what it computed, which leaves the data as it is.
  Ids WithMockBackend(Rule rule) const {
    TraceBuilder trace;
    World(trace, 1);
    const TestTensor result = trace.Tensor({4});
    trace.Op(kNeg, {trace.Tensor({4})}, {result});
    trace.Gloo({.inputs = {result}});
    CpuDevice device;
    TorchCatalog catalog(device);
    const Plan plan = *BuildPlan(BuildProgram({trace.Build()}), {}, catalog);
    const JobMatch match = MatchJob(std::vector{plan.comms.Pack()});
    const PreparedComms comms = PrepComms(plan.comms.collectives, match, 0);
    if (rule == Rule::kDetachedBuffer) return LaunchOnOtherBuffer(plan, device, comms.calls[0]);
    testing::NiceMock<MockCommBackend> backend;
    ON_CALL(backend, Wait).WillByDefault([&](const PreparedComm&, const IoTensors& io) -> Status {
      if (is_broken_ && rule == Rule::kCollectiveFailed) return TraceError("the peer is gone");
      if (is_broken_) io.outputs[0].add_(1);
      return Ok();
    });
    Progress progress;
    Executor executor(plan, {device, progress, &backend, comms.calls, 0, /*verifies=*/true});
    executor.Prepare();
    const bool finished = executor.RunPass();
    RankResult rank = executor.Summarize();
    if (finished) {
      VerifyCollectives(std::vector{plan.comms.Pack()}, match, {&rank, 1}, rank.findings);
    }
    return IdsOf(rank.findings);
  }

  Ids LaunchOnOtherBuffer(const Plan& plan, Device& device, const PreparedComm& call) const {
    Frame frame(plan, device, 0);
    frame.Reset();
    RankResult rank;
    Verifier verifier(plan, rank);
    const Step& neg = plan.steps[0];
    frame.Supply(neg.inputs[0]);
    frame.Set(neg.outputs[0], frame[neg.inputs[0]].neg());
    verifier.AfterOperator(neg, frame);
    const at::Tensor buffer = Pick(frame[neg.outputs[0]], frame[neg.outputs[0]].clone());
    verifier.BeforeLaunch(plan.steps[1], call, {{buffer}, {buffer}});
    return IdsOf(rank.findings);
  }

  bool is_broken_;
  TemporaryFolder folder_ = *TemporaryFolder::Create();
};

using EachRule = testing::TestWithParam<RuleInfo>;

TEST_P(EachRule, AcceptsItsHealthyCase) {
  EXPECT_THAT(Case(/*is_broken=*/false).Run(GetParam().rule), testing::IsEmpty());
}

TEST_P(EachRule, RejectsItsBrokenCase) {
  EXPECT_THAT(Case(/*is_broken=*/true).Run(GetParam().rule),
              testing::Contains(std::string(GetParam().id)));
}

INSTANTIATE_TEST_SUITE_P(Catalogue, EachRule,
                         testing::ValuesIn(RuleCatalogue().begin(), RuleCatalogue().end()),
                         [](const auto& rule) {
                           std::string name(rule.param.id);
                           std::erase(name, '-');
                           return name;
                         });

}  // namespace
}  // namespace et
