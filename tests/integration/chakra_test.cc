// Chakra files: those that we write, and those that others do.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <string>

#include "et/testing/trace_builder.h"
#include "support/chakra_files.h"
#include "support/script.h"

namespace et {
namespace {

using testing::AllOf;
using testing::EndsWith;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::Not;

class Chakra : public Script {
 protected:
  Ending Check(const std::string& first, const std::string& second) {
    Write("job.0.et", wire::Header() + first);
    Write("job.1.et", wire::Header() + second);
    return Sh("et_conformance job");
  }
};

class ChakraExport : public Script, public testing::WithParamInterface<std::string> {};

TEST_P(ChakraExport, IsCertifiedAndSendsWhatTheJobDid) {
  ASSERT_EQ(Sh("et_trace export " + GetParam() + " --format chakra -o out/job").status, 0);
  ASSERT_THAT(Sh("et_conformance out --strict --write-baseline out.json"),
              FieldsAre(0, EndsWith("certified (static)\n")));
  ASSERT_EQ(Sh("et_conformance " + GetParam() + " --level static --write-baseline job.json").status,
            0);
  const auto bytes_sent = [&](const std::string& baseline) {
    std::set<std::int64_t> bytes;
    const nlohmann::json all = ReadJson(File(baseline));
    for (const auto& ranks : all.at("costs")) {
      bytes.insert(ranks.at("bytes_sent").get<std::int64_t>());
    }
    return bytes;
  };
  if (GetParam() != "collectives_3r") {  // Its barriers gain a few bytes.
    EXPECT_EQ(bytes_sent("out.json"), bytes_sent("job.json"));
  }
}

INSTANTIATE_TEST_SUITE_P(Fixtures, ChakraExport,
                         testing::Values("ddp_2r", "fsdp_nccl_2r", "collectives_3r",
                                         "transformer_3d_8r", "mlp_step"));

TEST_F(Chakra, AnExportSaysWhatItChangedAndWhereItsDurationsComeFrom) {
  EXPECT_THAT(Sh("et_trace export collectives_3r --format chakra -o a/job").output,
              AllOf(HasSubstr("barrier: an all-reduce"), HasSubstr("gather: sends and receives"),
                    HasSubstr("all_to_all_single: sends and receives, where it is uneven")));
  const std::string fsdp = "et_trace export fsdp_nccl_2r --format chakra -o a/job";
  EXPECT_THAT(Sh(fsdp).output, HasSubstr("the job's Kineto trace"));
  EXPECT_FALSE(std::filesystem::exists(File("a/job.2.et")));
  EXPECT_THAT(Sh(fsdp + " --machine h100").output,
              AllOf(HasSubstr("an estimate for h100"), Not(HasSubstr("Kineto"))));
  EXPECT_THAT(Sh("et_trace export ddp_2r --format chakra -o a/job --measure").output,
              HasSubstr("a replay on this machine"));
}

TEST_F(Chakra, AnEstimateClaimsNoFitAndNoRange) {
  ASSERT_EQ(Sh("et_trace export fsdp_nccl_2r --format chakra -o a/job").status, 0);
  EXPECT_THAT(
      Sh("et_trace info a --machine h100"),
      FieldsAre(0, AllOf(HasSubstr("whether the job fits is not known"), Not(HasSubstr("It fits")),
                         Not(HasSubstr("(expect")), Not(HasSubstr("job's peak")))));
}

TEST_F(Chakra, AChainOfCollectivesIsHiddenBehindCompute) {
  constexpr int kBytes = 1 << 28;
  const auto compute = [](int id, const std::vector<int>& after) {
    return wire::Node(id, 4, after,
                      wire::OnGpu() + wire::Attr("num_ops", wire::kInt64, 1000) +
                          wire::Attr("tensor_size", wire::kUInt64, kBytes * 7));
  };
  std::string nodes = wire::Collective(1, {}, kBytes) + wire::Collective(2, {1}, kBytes);
  nodes += compute(3, {});
  for (int id = 4; id < 40; ++id) nodes += compute(id, {id - 1});
  ASSERT_EQ(Check(nodes, nodes).status, 0);
  EXPECT_THAT(Sh("et_trace info job --machine h100 --set overlap=1 --json").output,
              testing::ContainsRegex(R"("exposed_ms": ?0(\.0)?,)"));
  EXPECT_THAT(Sh("et_trace info job").output, Not(HasSubstr("forward only")));
}

TEST_F(Chakra, CallsInFlightTogetherAreExportedInOneOrder) {
  ASSERT_EQ(Sh("mkdir crossed").status, 0);
  for (const int rank : {0, 1}) {
    TraceBuilder trace;
    trace.GroupTable({{.name = "0", .size = 2}, {.name = "1", .members = {0, 1}}});
    for (const int group : {rank, 1 - rank}) {
      trace.Nccl({.inputs = {trace.Tensor({4 + group})}, .is_async = true}, 1,
                 {.name = std::to_string(group), .position = rank});
    }
    Write("crossed/rank-" + std::to_string(rank) + ".json", trace.Json());
  }
  EXPECT_THAT(
      Sh("et_trace export crossed --format chakra -o out/job && et_conformance out --strict"),
      FieldsAre(0, EndsWith("certified (static)\n")));
}

TEST_F(Chakra, InfoCommsDiffAndACommReplayWork) {
  ASSERT_EQ(Check(wire::Compute(0) + wire::Collective(1, {0}),
                  wire::Compute(0) + wire::Collective(1, {0}))
                .status,
            0);
  EXPECT_THAT(Sh("et_trace info job"), FieldsAre(0, HasSubstr("1 kFLOP")));
  EXPECT_THAT(Sh("et_trace comms job"),
              FieldsAre(0, HasSubstr("node 1      all_reduce of uint8[64] on [0, 1]")));
  EXPECT_THAT(Sh("et_replay --trace-path job -m comm"), FieldsAre(0, HasSubstr("all_reduce")));
  for (const std::string command :
       {"et_replay --trace-path job", "et_conformance job --level replay"}) {
    EXPECT_THAT(Sh(command), FieldsAre(2, HasSubstr("their compute cannot be replayed")));
  }
  ASSERT_EQ(Sh("mkdir old && mv job.* old").status, 0);
  Check(wire::Collective(1, {}, 128), wire::Collective(1, {}, 128));
  EXPECT_THAT(Sh("et_trace diff old job"), FieldsAre(1, HasSubstr("uint8[128]")));
}

TEST_F(Chakra, RanksThatDisagreeOrBothReceiveFirstAreNamed) {
  using wire::Transfer;
  EXPECT_THAT(Check(wire::Collective(1), wire::Collective(7, {}, 32)),
              FieldsAre(1, AllOf(HasSubstr("MATCH-004"), HasSubstr("(node 7)"))));
  EXPECT_THAT(Check(Transfer(1, false, 1) + Transfer(2, true, 1, {1}),
                    Transfer(1, false, 0) + Transfer(2, true, 0, {1})),
              FieldsAre(1, HasSubstr("MATCH-010")));
  // A send needs no receive to end there.
  EXPECT_EQ(Check(Transfer(1, true, 1) + Transfer(2, false, 1, {1}),
                  Transfer(1, true, 0) + Transfer(2, false, 0, {1}))
                .status,
            0);
}

TEST_F(Chakra, TagsAndGroupNumbersMustAgree) {
  using wire::Transfer;
  EXPECT_THAT(Check(Transfer(1, true, 1, {}, 1), Transfer(1, false, 0, {}, 2)),
              FieldsAre(1, HasSubstr("with tag 1")));
  EXPECT_EQ(Check(Transfer(1, true, 1, {}, 1), Transfer(1, false, 0, {}, 500'000'001)).status, 0);
  Write("job.groups.json", R"({"1": [0, 1]})");
  EXPECT_THAT(Check(wire::Collective(1), wire::Collective(1, {}, 64, "1")),
              FieldsAre(1, HasSubstr("is in group 1, but in group 0 on rank 0")));
}

TEST_F(Chakra, ABrokenGroupFileIsNamedAndNoOtherTakesItsPlace) {
  const std::string call = wire::Collective(1, {}, 64, "1");
  Write("other.json", R"({"1": [0, 1]})");
  ASSERT_EQ(Check(call, call).status, 0);
  for (const auto& [text, cause] : {std::pair("", "is not one JSON object"),
                                    {R"({"1": [0,)", "is not one JSON object"},
                                    {R"({"1": [0, 1],})", "is not one JSON object"},
                                    {R"({"1": ["0", "1"]})", "does not list group 1's ranks"},
                                    {R"({"tp": [0, 1]})", "has the key \"tp\""}}) {
    Write("job.groups.json", text);
    EXPECT_THAT(Sh("et_conformance ."),
                FieldsAre(3, HasSubstr(std::string("job.groups.json ") + cause)));
  }
}

TEST_F(Chakra, WhatTheSimulatorCannotEndIsWarnedOf) {
  Write("job.groups.json", R"({"1": [0]})");
  const std::string no_dimension =
      wire::Text(10, wire::Text(1, "involved_dim") + wire::Text(28, wire::Number(1, 0)));
  const std::string call = wire::OnGpu() + wire::Attr("comm_type", wire::kInt64, 0) +
                           wire::Attr("comm_size", wire::kInt64, 64);
  const std::map<std::string, std::string> on_both = {
      {wire::Collective(1, {}, 3, "0", 2), "too few bytes"},
      {wire::Node(1, 7, {}, call + no_dimension), "involves no dimension"},
      {wire::Node(1, 0, {}, "") + wire::Collective(2, {1}), "has no type"}};
  for (const auto& [nodes, warning] : on_both) {
    EXPECT_THAT(Check(nodes, nodes), FieldsAre(0, HasSubstr(warning)));
  }
  EXPECT_THAT(Check(wire::Collective(1, {}, 8, "1"), wire::Compute(1)).output,
              HasSubstr("has one member"));
  EXPECT_THAT(
      Check(wire::Transfer(1, true, 0) + wire::Transfer(2, false, 0), wire::Compute(1)).output,
      HasSubstr("sends nothing to another rank"));
}

TEST_F(Chakra, AnIdleRankGetsANode) {
  ASSERT_EQ(Sh("mkdir idle").status, 0);
  TraceBuilder trace;
  const TestTensor tensor = trace.Tensor({4});
  trace.Op("aten::detach(Tensor(a) self) -> Tensor(a)", {tensor}, {trace.View(tensor, {4})});
  Write("idle/rank-0.json", trace.Json());
  EXPECT_EQ(Sh("et_trace export idle --format chakra -o a/job && et_conformance a --strict").status,
            0);
}

TEST_F(Chakra, CollectivesThatStartInAnotherOrderDeadlock) {
  using wire::Collective;
  Write("job.groups.json", R"({"1": [0, 1]})");
  EXPECT_THAT(
      Check(Collective(1) + Collective(2, {}, 8, "1"), Collective(2) + Collective(1, {}, 8, "1")),
      FieldsAre(1, HasSubstr("one collective or send of a rank at a time")));
}

TEST_F(Chakra, TheDefaultGroupAfterACallOfOneRankIsWarnedOf) {
  Write("job.groups.json", R"({"1": [0]})");
  EXPECT_THAT(
      Check(wire::Collective(1, {}, 8, "1") + wire::Collective(2, {1}), wire::Collective(2)),
      FieldsAre(0, HasSubstr("hangs in the default group")));
}

TEST_F(Chakra, ACallThatWaitsHoldsBackNoOtherWithoutADependency) {
  using wire::Transfer;
  const std::string first = Transfer(1, false, 1) + wire::Collective(2, {1}) + Transfer(3, true, 1);
  const std::string second =
      Transfer(1, false, 0) + Transfer(2, true, 0, {1}) + wire::Collective(3, {2});
  EXPECT_THAT(Check(first, second), FieldsAre(0, EndsWith("certified (static)\n")));
}

TEST_F(Chakra, DamagedFilesEndInTheirCause) {
  const std::string whole = wire::Compute(0) + wire::Collective(1, {0});
  const std::map<std::string, std::string> faults = {
      {whole.substr(0, whole.size() - 3), "cut off in record 3"},
      {wire::Varint(1ULL << 40U), "--max-node-size"},
      {wire::Record("\xff\xff"), "record 2 is no protobuf"},
      {std::string(64, '\0'), "record 2 is empty"}};
  for (const auto& [bytes, cause] : faults) {
    EXPECT_THAT(Check(whole, bytes), FieldsAre(testing::AnyOf(1, 3), HasSubstr(cause)));
  }
  ASSERT_EQ(Check(whole, whole).status, 0);
  EXPECT_THAT(Sh("gzip job.*.et && et_conformance job --strict"),
              FieldsAre(1, HasSubstr("does not read gzip")));
  EXPECT_THAT(Sh("rm job.0.et.gz && et_conformance job"), FieldsAre(1, HasSubstr("PATH-001")));
}

}  // namespace
}  // namespace et
