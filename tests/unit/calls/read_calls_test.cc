#include <gmock/gmock.h>

#include "et/builder/build_program.h"
#include "et/calls/read_calls.h"
#include "et/comm/routing.h"
#include "et/testing/matchers.h"
#include "et/testing/trace_builder.h"

namespace et {
namespace {

using enum CollectiveKind;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::StartsWith;

constexpr const char* kFunctionalAllReduce =
    "_c10d_functional::all_reduce(Tensor input, str reduce_op, Any group_name) -> Tensor";

class CommLogTest : public ::testing::Test {
 protected:
  const RecordedComms& Read() {
    trace_ = b_.Build();
    log_ = BuildProgram({trace_})->comms;
    return log_;
  }

  std::vector<std::string> Calls() {
    std::vector<std::string> texts;
    for (const RecordedCall& call : Read().calls) texts.push_back(ToText(call.collective));
    return texts;
  }

  const Collective& Call(std::size_t index) const { return log_.calls.at(index).collective; }

  // A record_param_comms node that is still open: `head`, no splits, `tail`.
  void BeginRecord(Args head, const Args& tail) {
    head.insert(head.end(), 2, Arg::Ints({}));
    head.insert(head.end(), tail.begin(), tail.end());
    b_.BeginLabel("record_param_comms", head, 0);
  }

  void Record(const Args& head, const Args& tail) {
    BeginRecord(head, tail);
    b_.End({head.front()});
  }

  void Table(const std::string& json) { b_.Label("## process_group:init ##", {json}); }

  // One call of each kind, as rank 1 of 2 issues it.
  std::vector<TestCall> EveryKind() {
    const TestTensor y = b_.Tensor({4});
    const TestTensor z = b_.Tensor({4});
    const TestTensor big = b_.Tensor({8});
    return {{kAllReduce, {x_}},
            {kAllReduceCoalesced, {x_, big}},
            {kBroadcast, {x_}, {}, 1},
            {kReduce, {x_}, {}, 0},
            {kAllGather, {x_}, {y, z}},
            {kAllGatherIntoTensor, {x_}, {big}},
            {kAllGatherIntoTensorCoalesced, {x_}, {big}},
            {kGather, {x_}, {}, 0},
            {kScatter, {y, z}, {x_}, 1},
            {kReduceScatter, {y, z}, {x_}},
            {kReduceScatterTensor, {big}, {x_}},
            {kReduceScatterTensorCoalesced, {big}, {x_}},
            {kAllToAll, {x_, y}, {z, big}},
            {.kind = kAllToAllSingle,
             .inputs = {x_},
             .outputs = {big},
             .in_splits = {1, 3},
             .out_splits = {5, 3}},
            {kBarrier, {x_}},
            {kSend, {x_}},
            {kRecv, {x_}}};
  }

  void ExpectEveryKind() {
    ASSERT_THAT(
        Calls(),
        ::testing::ElementsAreArray(
            {"all_reduce of float32[4]", "all_reduce_coalesced of float32[4, 8]",
             "broadcast of float32[4] with root 1", "reduce of float32[4] with root 0",
             "all_gather of float32[4] into [4, 4]",
             "all_gather_into_tensor of float32[4] into [8]",
             "all_gather_into_tensor_coalesced of float32[4] into [8]",
             "gather of float32[4] into [] with root 0",
             "scatter of float32[4, 4] into [4] with root 1",
             "reduce_scatter of float32[4, 4] into [4]",
             "reduce_scatter_tensor of float32[8] into [4]",
             "reduce_scatter_tensor_coalesced of float32[8] into [4]",
             "all_to_all of float32[4, 4] into [4, 8]", "all_to_all_single of float32[4] into [8]",
             "barrier", "send of float32[4] to 0", "recv of float32[4] from 0"}));
    EXPECT_THAT(log_.findings, IsEmpty());
    EXPECT_THAT(Call(13).in_splits, ElementsAre(1, 3));
    EXPECT_THAT(Call(13).out_splits, ElementsAre(5, 3));
    EXPECT_EQ(Call(13).Bytes(), 32);
  }

  TraceBuilder b_;
  const TestTensor x_ = b_.Tensor({4});
  const Arg tensors_ = Arg::Tensors({x_});
  const Arg group_ = Arg::Tuple({"5", "undefined"});
  Trace trace_;
  RecordedComms log_;
};

TEST_F(CommLogTest, ReadsEachKindOnceUnderGloo) {
  for (const TestCall& call : EveryKind()) b_.Gloo(call);
  ExpectEveryKind();
  EXPECT_EQ(Call(0).group.size, std::nullopt);
  EXPECT_EQ(Call(0).reduction, std::nullopt);
}

TEST_F(CommLogTest, ReadsEachKindOnceUnderNccl) {
  std::int64_t sequence = 0;
  for (const TestCall& call : EveryKind()) b_.Nccl(call, ++sequence, {.position = 1});
  ExpectEveryKind();
  EXPECT_EQ(Call(0).group.own_position, 1);
  EXPECT_TRUE(Call(0).group.is_default);
  EXPECT_EQ(Call(3).group.own_position, std::nullopt) << "the rank field holds the root";
}

TEST_F(CommLogTest, ReadsTheKindsOnlyGlooHas) {
  b_.Gloo({.kind = kRecvAnySource, .inputs = {x_}, .tag = 9});
  b_.Gloo({kMonitoredBarrier, {x_}});
  b_.Gloo({kAllGatherCoalesced, {x_}, {b_.Tensor({4})}});
  EXPECT_THAT(Calls(), ElementsAre("recv_any_source of float32[4] with tag 9", "monitored_barrier",
                                   "all_gather_coalesced of float32[4] into [4]"));
}

TEST_F(CommLogTest, ReadsAGatherIntoOneTensor) {
  const TestTensor all = b_.Tensor({2, 4});
  b_.BeginOp(
      "c10d::gather_into_tensor_(Tensor output_tensor, Tensor input_tensor, Any process_group, int "
      "root_rank) -> Tensor",
      {all, x_, Arg::Opaque("Object"), 1});
  BeginRecord({x_, Arg::Tuple({5, false}), Arg::Tuple({"7", ""}), 1, "gather_single"}, {0, 1, 2});
  b_.End({all});
  b_.End({all});
  EXPECT_THAT(Calls(), ElementsAre("gather of float32[4] into [8] with root 1"));
  EXPECT_EQ(Call(0).group.name, "7");
  EXPECT_THAT(log_.findings, IsEmpty());
}

TEST_F(CommLogTest, ACoalescedGatherMayMixDTypes) {
  const auto halves = [&](std::int64_t count) { return b_.Tensor({count}, DType::kBFloat16); };
  b_.Gloo({kAllGatherIntoTensorCoalesced, {x_, halves(3)}, {b_.Tensor({8}), halves(6)}});
  EXPECT_THAT(
      Calls(),
      ElementsAre("all_gather_into_tensor_coalesced of [float32[4], bfloat16[3]] into [8, 6]"));
  EXPECT_EQ(Call(0).Bytes(), 44);
  EXPECT_THAT(log_.findings, IsEmpty());
}

TEST_F(CommLogTest, RejectsBuffersWhoseDTypesDoNotFit) {
  b_.Gloo({kAllGatherIntoTensor, {x_}, {b_.Tensor({8})}});
  EXPECT_THAT(Read().findings, IsEmpty());
  b_.Gloo({kAllGatherIntoTensor, {x_}, {b_.Tensor({8}, DType::kFloat16)}});
  EXPECT_THAT(
      Read().findings,
      ElementsAre(IsFinding("COMM-006", HasSubstr("output 0 is float16[8], where float32"))));
}

TEST_F(CommLogTest, RejectsAReductionOfTwoDTypesOfOneSize) {
  b_.Gloo({kAllReduceCoalesced, {x_, b_.Tensor({2}, DType::kInt32)}});
  EXPECT_THAT(Read().findings,
              ElementsAre(IsFinding("COMM-006", HasSubstr("input 1 is int32[2]"))));
}

TEST_F(CommLogTest, KnowsACallBlocksOnlyWhereTheRecordSaysSo) {
  b_.Gloo({.inputs = {x_}, .is_async = false});
  b_.Gloo({.inputs = {x_}, .is_async = true});
  b_.Op("c10d::allreduce_(Tensor[] tensors, Any process_group, int timeout) -> ()",
        {tensors_, Arg::Opaque(), -1});
  b_.Gloo({kSend, {x_}});
  b_.Nccl({.inputs = {x_}, .is_async = false}, 1);
  b_.Nccl({.inputs = {x_}, .is_async = true}, 2);
  b_.Nccl({.kind = kBarrier, .inputs = {x_}, .is_async = true}, 3);
  std::vector<bool> blocks;
  for (const RecordedCall& call : Read().calls) blocks.push_back(call.blocks.value);
  EXPECT_THAT(blocks, ElementsAre(true, false, false, false, true, false, false));
}

TEST_F(CommLogTest, ReportsAnUnknownCollectiveButNotAHelper) {
  b_.Op("c10d::check_for_nan(Tensor tensor) -> ()", {x_});
  b_.Op("c10d::shuffle_(Tensor tensor, Any process_group) -> ()", {x_, Arg::Opaque()});
  EXPECT_THAT(Read().findings, ElementsAre(IsFinding("COMM-001", HasSubstr("c10d::shuffle_"))));
  EXPECT_THAT(log_.calls, IsEmpty());
}

TEST_F(CommLogTest, CountsAFunctionalCollectiveAndItsOperatorOnce) {
  const TestTensor copy = b_.Tensor({4});
  b_.BeginOp(kFunctionalAllReduce, {x_, "max", "3"});
  b_.Gloo({kAllReduce, {copy}});
  b_.End({copy});
  EXPECT_THAT(Calls(), ElementsAre("all_reduce (max) of float32[4]"));
  EXPECT_EQ(Call(0).group.name, "3");
}

TEST_F(CommLogTest, TakesTheKindFromAWrapperAroundACoalescedOperator) {
  const TestTensor all = b_.Tensor({8});
  b_.BeginOp(
      "_c10d_functional::all_gather_into_tensor(Tensor input, int group_size, Any group_name) -> "
      "Tensor",
      {x_, 2, "0"});
  b_.Nccl({kAllGatherIntoTensorCoalesced, {x_}, {all}}, 1);
  b_.End({all});
  EXPECT_THAT(Calls(), ElementsAre("all_gather_into_tensor of float32[4] into [8]"));
  EXPECT_THAT(log_.findings, IsEmpty());
}

TEST_F(CommLogTest, ReadsAFunctionalCollectiveWithNothingInside) {
  b_.Op("_c10d_functional::broadcast_(Tensor(a!) input, int src, Any group_name) -> Tensor(a!)",
        {x_, 1, "0"}, {x_});
  b_.Op(
      "_c10d_functional::reduce_scatter_tensor(Tensor input, str reduce_op, int group_size, Any "
      "group_name) -> Tensor",
      {x_, "AVG", 2, "0"}, {b_.Tensor({2})});
  b_.Op("_c10d_functional::shuffle(Tensor input, Any group_name) -> Tensor", {x_, "0"}, {x_});
  EXPECT_THAT(Calls(), ElementsAre("broadcast of float32[4] with root 1",
                                   "reduce_scatter_tensor (avg) of float32[4] into [2]"));
  EXPECT_EQ(Call(1).group.size, 2);
  EXPECT_THAT(log_.findings, ElementsAre(IsFinding("COMM-001", HasSubstr("shuffle"))));
}

TEST_F(CommLogTest, ReadsEveryRecordLayoutWithAndWithoutTensors) {
  const Arg pair = Arg::Tuple({7, false});
  const std::vector<std::pair<Args, Args>> layouts = {{{7, 1000}, {}},                     // A
                                                      {{7, 2000}, {4}},                    // B
                                                      {{7, 5}, {1, 2, 4}},                 // C
                                                      {{7, group_}, {1, 2, 4}},            // D
                                                      {{pair, group_}, {1, 2, 4}},         // E
                                                      {{pair, group_}, {1, 2, 4, true}}};  // F
  for (const auto& [head, tail] : layouts) {
    Record({tensors_, head[0], head[1], 3, "allreduce"}, tail);
    Record({head[0], head[1], 3, "wait"}, tail);
    Record({head[0], head[1], 3, "init"}, tail);
  }
  ASSERT_EQ(Calls(), std::vector<std::string>(layouts.size(), "all_reduce of float32[4]"));
  EXPECT_THAT(log_.findings, IsEmpty());
  EXPECT_EQ(Call(0).group.address, 1000);
  for (std::size_t i = 0; i < layouts.size(); ++i) {
    SCOPED_TRACE(static_cast<char>('A' + i));
    const RecordedGroup& group = Call(i).group;
    EXPECT_EQ(group.own_position, 3);
    EXPECT_EQ(group.size.value_or(0), i >= 1 ? 4 : 0);
    EXPECT_EQ(group.name, i >= 2 ? "5" : "");
    EXPECT_EQ(group.start.value_or(0), i >= 2 ? 1 : 0);
    EXPECT_EQ(group.stride.value_or(0), i >= 2 ? 2 : 0);
    EXPECT_THAT(log_.waits.at(i).calls, ElementsAre(i));
  }
}

TEST_F(CommLogTest, KnowsMembersFromAStrideOfZeroButNotOfMinusOne) {
  b_.Nccl({.inputs = {x_}}, 1, {.size = 1, .start = 3, .stride = 0});
  b_.Nccl({.inputs = {x_}}, 2, {.size = 3, .start = 0, .stride = -1});
  Read();
  EXPECT_EQ(Call(0).group.start, 3);
  EXPECT_EQ(Call(1).group.start, std::nullopt);
}

TEST_F(CommLogTest, TakesAnOldAllToAllOfABareTensorForTheSingleForm) {
  Record({x_, 1, 1000, 0, "all_to_all"}, {});
  EXPECT_THAT(Calls(), ElementsAre(StartsWith("all_to_all_single")));
}

TEST_F(CommLogTest, SharesWhatOldRecordsKnowOfOneGroup) {
  Table(R"([{"pg_name": "9", "backend_id": 1000, "ranks": []}])");
  Record({tensors_, 1, 1000, 0, "broadcast"}, {});
  b_.BeginLabel("record_param_comms",
                {x_, 2, 1000, 1, "all_to_allv", Arg::Ints({1, 3}), Arg::Ints({2, 2})});
  b_.End({x_});
  Read();
  EXPECT_EQ(Call(0).group.name, "9");
  EXPECT_EQ(Call(0).group.size, 2);
  EXPECT_EQ(Call(0).group.own_position, 1);
}

TEST_F(CommLogTest, TrustsTheOperatorsRootOverAnOldRecords) {
  b_.BeginC10d({kBroadcast, {x_}, {}, 0});
  Record({tensors_, 1, 1000, 1, "broadcast"}, {2});
  b_.EndC10d();
  EXPECT_THAT(Calls(), ElementsAre("broadcast of float32[4] with root 0"));
  EXPECT_THAT(log_.findings, IsEmpty());
}

TEST_F(CommLogTest, DoesNotCountTheAllReduceThatCarriesOutABarrier) {
  b_.BeginC10d({kBarrier, {x_}});
  BeginRecord({1, group_, 0, "barrier"}, {0, 1, 2});
  Record({tensors_, 1, group_, 0, "allreduce"}, {0, 1, 2});
  b_.End();
  b_.EndC10d();
  EXPECT_THAT(Calls(), ElementsAre("barrier"));
}

TEST_F(CommLogTest, ReportsARecordThatContradictsItsOperator) {
  b_.BeginC10d({kAllReduce, {b_.Tensor({5})}});
  Record({tensors_, 1, group_, 0, "allreduce"}, {0, 1, 2});
  b_.EndC10d();
  EXPECT_THAT(Read().findings, ElementsAre(IsFinding("COMM-007", HasSubstr("float32[5]"))));
}

TEST_F(CommLogTest, ComparesEachNamedAttributeWithTheArguments) {
  const std::vector<std::pair<std::string, Arg>> attributes = {{"collective_name", "allreduce"},
                                                               {"dtype", "Float"},
                                                               {"in_msg_nelems", 4},
                                                               {"out_msg_nelems", 4},
                                                               {"in_split_size", "[]"},
                                                               {"out_split_size", "[]"},
                                                               {"global_rank_start", 0},
                                                               {"global_rank_stride", 1},
                                                               {"pg_name", "5"},
                                                               {"pg_size", 2}};
  const auto findings_with_wrong = [&](const std::string& wrong) {
    b_ = TraceBuilder();
    BeginRecord({tensors_, 1, group_, 0, "allreduce"}, {0, 1, 2});
    for (const auto& [name, value] : attributes) b_.Attr(name, name == wrong ? Arg(77) : value);
    b_.End({tensors_});
    return Read().findings;
  };
  EXPECT_THAT(findings_with_wrong(""), IsEmpty());
  for (const auto& [name, value] : attributes) {
    EXPECT_THAT(findings_with_wrong(name),
                ElementsAre(IsFinding("COMM-007", HasSubstr(name + " is 77"))));
  }
}

TEST_F(CommLogTest, ReportsARecordOfUnknownLayout) {
  b_.Label("record_param_comms", {1, "allreduce"});
  EXPECT_THAT(Read().findings, ElementsAre(IsFinding("COMM-001", HasSubstr("no known layout"))));
}

TEST_F(CommLogTest, ReportsARecordOfUnknownName) {
  Record({tensors_, 1, group_, 0, "shuffle"}, {0, 1, 2});
  EXPECT_THAT(Read().findings, ElementsAre(IsFinding("COMM-001", HasSubstr("\"shuffle\""))));
}

TEST_F(CommLogTest, MatchesWaitsByNumberGroupAndCounter) {
  b_.Nccl({.inputs = {x_}}, 4, {.name = "a"});
  b_.Nccl({.inputs = {x_}}, 4, {.name = "b"});
  b_.Nccl({.inputs = {x_}}, 4, {.name = "c"});
  b_.Nccl({kSend, {x_}}, 4, {.name = "a"});
  b_.Nccl({kRecv, {x_}}, 4, {.name = "a"});
  b_.NcclWait(4, false, "b");
  b_.NcclWait(4);
  b_.NcclWait(4, true);
  b_.NcclWait(3);
  ASSERT_EQ(Read().waits.size(), 4);
  EXPECT_THAT(log_.waits[0].calls, ElementsAre(1));
  EXPECT_THAT(log_.waits[1].calls, ElementsAre(2));
  EXPECT_THAT(log_.waits[2].calls, ::testing::UnorderedElementsAre(3, 4));
  EXPECT_THAT(log_.waits[3].calls, IsEmpty()) << "issued before the recording";
  EXPECT_THAT(log_.findings, IsEmpty());
}

TEST_F(CommLogTest, ListsEachGroupOfRepeatedTablesOnce) {
  b_.GroupTable({{.name = "0", .size = 4}});
  b_.GroupTable({{.name = "0", .size = 4}, {.name = "1", .members = {0, 2}}});
  ASSERT_EQ(Read().groups.size(), 2);
  EXPECT_EQ(log_.groups[0].size, 4);
  EXPECT_THAT(log_.groups[1].members, ElementsAre(0, 2));
}

TEST_F(CommLogTest, ReadsTheOldestTablesWithRanksAsAMap) {
  Table(R"([{"pg_id": 77, "ranks": {"1": 0, "3": 1}}])");
  EXPECT_THAT(Read().groups.at(0).members, ElementsAre(1, 3));
  EXPECT_EQ(log_.groups.at(0).address, 77);
}

TEST_F(CommLogTest, KeepsTheWholeRowsOfACutTable) {
  Table(R"([{"pg_name": "0", "ranks": []}, {"pg_name": "1", "ran)");
  EXPECT_THAT(Read().findings, ElementsAre(IsFinding("COMM-008", HasSubstr("1 row"))));
  EXPECT_EQ(log_.groups.size(), 1);
}

TEST(WorldSize, IsRecordedOnlyByTheGroupOfAllRanks) {
  EXPECT_EQ(RecordedWorldSize({.groups = {{.size = 8}}}), 8);
  EXPECT_EQ(RecordedWorldSize({.collectives = {{.group = {.size = 4, .is_default = true}}}}), 4);
  EXPECT_EQ(RecordedWorldSize({.groups = {{.members = {0, 1}, .size = 2}}}), std::nullopt);
}

TEST(WorldSize, IsAtLeastWhatAnyRecordReaches) {
  EXPECT_EQ(LeastWorldSize({}), 1);
  EXPECT_EQ(LeastWorldSize({.groups = {{.members = {1, 5}}}}), 6);
  EXPECT_EQ(LeastWorldSize({.collectives = {{.group = {.size = 3, .start = 1, .stride = 4}}}}), 10);
  EXPECT_EQ(LeastWorldSize({.collectives = {{.kind = kAllGather, .out_numel = {1, 1, 1}}}}), 3);
}

TEST(RecordedRank, FollowsFromAPositionOrFromTheTables) {
  EXPECT_EQ(
      RecordedRank(
          {.collectives = {{.group = {.size = 2, .start = 1, .stride = 2, .own_position = 1}}}}),
      3);
  EXPECT_EQ(RecordedRank({.groups = {{.size = 4}, {.members = {2, 3}}, {.members = {0, 2}}}}), 2);
  EXPECT_EQ(RecordedRank({.groups = {{.size = 4}, {.members = {2, 3}}},
                          .collectives = {{.group = {.size = 2, .own_position = 0}}}}),
            std::nullopt);
}

Collective Sized(CollectiveKind kind, Dims in, Dims out, std::optional<int> root = std::nullopt) {
  return {.kind = kind, .in_numel = std::move(in), .out_numel = std::move(out), .root = root};
}

TEST(SharedSizes, AreTheSideThatEveryMemberHasAlike) {
  EXPECT_THAT(SharedSizes(Sized(kAllGather, {1}, {1, 2})), ElementsAre(1, 2));
  EXPECT_THAT(SharedSizes(Sized(kScatter, {}, {2})), ElementsAre(2));
  EXPECT_THAT(SharedSizes(Sized(kGather, {2}, {})), ElementsAre(2));
  EXPECT_THAT(SharedSizes(Sized(kAllToAll, {1, 2}, {1, 3})), IsEmpty());
}

constexpr Membership kMembership{.position = 1, .group_size = 2};

// "tensor:offset+count" for each slice, with a bar between the members.
std::string Routes(decltype(InputsSentTo) route, const Collective& collective) {
  std::string text;
  for (int member = 0; member < kMembership.group_size; ++member) {
    if (member > 0) text += '|';
    for (const Slice& slice : route(collective, kMembership, member)) {
      text += std::to_string(slice.tensor) + ":" + std::to_string(slice.offset) + "+" +
              std::to_string(slice.count) + ";";
    }
  }
  return text;
}

Collective Transfer(CollectiveKind kind, int peer) {
  return {.kind = kind, .in_numel = {4}, .out_numel = {4}, .peer = peer};
}

// Four rows of three elements go out, and five come in.
Collective Uneven(Dims in_splits, Dims out_splits) {
  return {.kind = kAllToAllSingle,
          .in_numel = {12},
          .out_numel = {15},
          .in_splits = std::move(in_splits),
          .out_splits = std::move(out_splits),
          .in_rows = 4,
          .out_rows = 5};
}

TEST(Routing, SaysWhichSlicesGoToAndComeFromEachMember) {
  struct Case {
    Collective collective;
    std::string sent, received;
  };
  const std::vector<Case> cases = {
      {Sized(kAllReduce, {4}, {4}), "0:0+4;|0:0+4;", "0:0+4;|0:0+4;"},
      {Sized(kBroadcast, {4}, {4}, 0), "|", "0:0+4;|"},
      {Sized(kBroadcast, {4}, {4}, 1), "0:0+4;|0:0+4;", "|0:0+4;"},
      {Sized(kReduce, {4}, {4}, 0), "0:0+4;|", "|"},
      {Sized(kAllGather, {4}, {2, 4}), "0:0+4;|0:0+4;", "0:0+2;|1:0+4;"},
      {Sized(kAllGatherCoalesced, {1, 2}, {1, 2, 1, 2}), "0:0+1;1:0+2;|0:0+1;1:0+2;",
       "0:0+1;1:0+2;|2:0+1;3:0+2;"},
      {Sized(kAllGatherIntoTensor, {4}, {8}), "0:0+4;|0:0+4;", "0:0+4;|0:4+4;"},
      {Sized(kGather, {4}, {}, 0), "0:0+4;|", "|"},
      {Sized(kGather, {4}, {4, 4}, 1), "|0:0+4;", "0:0+4;|1:0+4;"},
      {Sized(kGather, {4}, {8}, 1), "|0:0+4;", "0:0+4;|0:4+4;"},
      {Sized(kScatter, {}, {4}, 0), "|", "0:0+4;|"},
      {Sized(kScatter, {4, 4}, {4}, 1), "0:0+4;|1:0+4;", "|0:0+4;"},
      {Sized(kReduceScatter, {2, 4}, {4}), "0:0+2;|1:0+4;", "0:0+4;|0:0+4;"},
      {Sized(kReduceScatterTensor, {8}, {4}), "0:0+4;|0:4+4;", "0:0+4;|0:0+4;"},
      {Sized(kAllToAll, {1, 2}, {3, 2}), "0:0+1;|1:0+2;", "0:0+3;|1:0+2;"},
      {Uneven({}, {3, 2}), "0:0+6;|0:6+6;", "0:0+9;|0:9+6;"},
      {Sized(kBarrier, {}, {}), "|", "|"},
      {Transfer(kSend, 0), "0:0+4;|", "|"},
      {Transfer(kRecv, 0), "|", "0:0+4;|"},
  };
  for (const auto& [collective, sent, received] : cases) {
    SCOPED_TRACE(ToText(collective));
    ASSERT_FALSE(FindMisfit(collective, kMembership).has_value());
    EXPECT_EQ(Routes(InputsSentTo, collective), sent);
    EXPECT_EQ(Routes(OutputsReceivedFrom, collective), received);
  }
}

TEST(Routing, CountsAnAllToAllAsItsSlicesDo) {
  for (const Collective& call :
       {Uneven({}, {3, 2}), Uneven({0, 4}, {1, 4}), Sized(kAllToAll, {1, 2}, {3, 2})}) {
    for (const int member : {0, 1}) {
      EXPECT_EQ(AllToAllSent(call, 2, member), InputsSentTo(call, kMembership, member).at(0).count);
      EXPECT_EQ(AllToAllReceived(call, 2, member),
                OutputsReceivedFrom(call, kMembership, member).at(0).count);
    }
  }
}

TEST(Routing, NamesWhatDoesNotFitTheGroup) {
  struct Case {
    Collective collective;
    std::string id, message;
  };
  const std::vector<Case> cases = {
      {Sized(kBroadcast, {4}, {4}, 2), "COMM-004", "root 2 is outside a group of 2 ranks"},
      {Transfer(kSend, -1), "COMM-003", "peer -1 is outside"},
      {Sized(kAllReduce, {}, {}), "COMM-006", "all_reduce"},
      {Sized(kAllGather, {4}, {4, 2}), "COMM-006", "outputs of [4, 2]"},
      {Sized(kAllGatherCoalesced, {1, 2}, {1, 2, 2, 1}), "COMM-006", "inputs of [1, 2]"},
      {Sized(kAllGatherIntoTensor, {4}, {12}), "COMM-006", "outputs of [12]"},
      {Sized(kReduceScatterTensor, {4}, {4}), "COMM-006", "inputs of [4]"},
      {Sized(kGather, {4}, {4, 4}, 0), "COMM-006", "gather"},
      {Sized(kGather, {4}, {4}, 1), "COMM-006", "gather"},
      {Sized(kScatter, {2, 4}, {4}, 1), "COMM-006", "scatter"},
      {Sized(kAllToAll, {1, 2, 3}, {1, 2}), "COMM-006", "all_to_all"},
      {Uneven({}, {}), "COMM-005", "output splits (even) cannot divide 5 rows"},
      {Uneven({1, 1, 2}, {3, 2}), "COMM-005", "input splits [1, 1, 2] do not fit"},
      {Uneven({5, -1}, {3, 2}), "COMM-005", "negative"},
      {Uneven({6, 6}, {3, 2}), "COMM-005", "add up to 12, but the tensor has 4 rows"},
  };
  for (const auto& [collective, id, message] : cases) {
    const Misfit misfit =
        FindMisfit(collective, kMembership).value_or(Misfit{Rule::kCrash, "it fits"});
    EXPECT_EQ(Describe(misfit.rule).id, id) << message;
    EXPECT_THAT(misfit.message, HasSubstr(message));
  }
}

}  // namespace
}  // namespace et
