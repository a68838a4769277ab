#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "support/programs.h"

namespace et {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;

class CorpusTest : public testing::Test {
  void SetUp() override {
    if (Corpus("").empty()) GTEST_SKIP() << "ET_CORPUS_DIR is not set";
  }
};

class RecordedJob : public CorpusTest, public testing::WithParamInterface<std::string> {};

json CommsOf(const fs::path& job) {
  return json::parse(RunProgram({"sh", "-c", R"("$0" comms "$1" --json 2>/dev/null)",
                                 ProgramFolder() / "et_trace", job})
                         .output);
}

// The log leaves out what follows from torch.distributed's documentation: a barrier has no tensor,
// a gather has no output but on its root, and the other calls without one work in place.
json FactsIssued(const json& truth) {
  const json inputs = truth.value("in_numel", json::array());
  return {
      {"dtype", truth.value("dtype", json())},
      {"in_numel", inputs},
      {"out_numel", truth.value("out_numel", truth["kind"] == "gather" ? json::array() : inputs)},
      {"root", truth.value("root_global", json())},
      {"peer", truth.value("peer_global", json())},
      {"tag", truth.value("tag", json())}};
}

void ExpectAsIssued(const json& found, const json& truth, bool may_be_ambiguous) {
  EXPECT_EQ(found["kind"], truth["kind"]);
  if (found["group_source"] == "ambiguous") {
    EXPECT_TRUE(may_be_ambiguous) << found;
  } else {
    EXPECT_EQ(found["group"], truth["group_ranks"]) << found;
  }
  json facts = FactsIssued(truth);
  if (truth["kind"] == "recv_any_source") facts.erase("peer");  // The job never learnt it.
  for (const auto& [name, issued] : facts.items()) {
    EXPECT_EQ(found.value(name, json()), issued) << name << " of " << found;
  }
  if (found.value("reduction_source", "") == "recorded") {
    EXPECT_EQ(found["reduction"], truth.at("reduce_op")) << found;
  }
}

TEST_P(RecordedJob, IsCertifiedWithTheCollectivesItIssued) {
  const fs::path job = Corpus("recorded/" + GetParam());
  const Certified certified = Certify(job);
  ExpectReplayedWhole(certified);
  const json truth = ReadJson(job / "truth.json");
  const json comms = CommsOf(job);
  for (const json& rank : comms["ranks"]) {
    const json issued = truth.value(
        json::json_pointer("/ranks/" + rank["rank"].dump() + "/collectives"), json::array());
    ASSERT_EQ(rank["collectives"].size(), issued.size());
    for (std::size_t i = 0; i < issued.size(); ++i) {
      ExpectAsIssued(rank["collectives"][i], issued[i],
                     GetParam() == "tp_dp_4r" ||
                         (GetParam().starts_with("tp_pp_4r") && issued[i]["kind"] == "all_reduce"));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Corpus, RecordedJob,
                         testing::Values("activation_ckpt", "cnn_bn", "collective_zoo_3r", "ddp_2r",
                                         "ddp_2r_torch25", "direct_gz_first_step", "dlrm_int_data",
                                         "dlrm_int_range", "dlrm_sparse", "dtensor_tp_2r",
                                         "fsdp2_2r", "indexing", "lstm", "mlp_adam", "moe_a2a_2r",
                                         "multi_step", "odd_strings", "pipeline_p2p_3r",
                                         "stop_restart", "tp_dp_4r", "tp_pp_4r", "tp_pp_4r_torch25",
                                         "transformer_bf16", "transformer_bf16_torch25"),
                         [](const auto& instance) { return instance.param; });

TEST_F(CorpusTest, TheTrueGroupsSettleAmbiguousJobs) {
  const TemporaryFolder folder = *TemporaryFolder::Create();
  for (const std::string name : {"recorded/tp_dp_4r", "recorded/tp_pp_4r"}) {
    const json truth = ReadJson(Corpus(name) / "truth.json");
    json groups = CommsOf(Corpus(name));
    for (json& rank : groups["ranks"]) {
      for (std::size_t i = 0; i < rank["collectives"].size(); ++i) {
        rank["collectives"][i]["group"] =
            truth["ranks"][rank["rank"].dump()]["collectives"][i]["group_ranks"];
      }
    }
    ASSERT_TRUE(WriteAtomically(folder.path() / "groups.json", groups.dump()).ok());
    ExpectReplayedWhole(
        Certify(Corpus(name), {"--strict", "--groups", folder.path() / "groups.json"}));
  }
}

TEST_F(CorpusTest, WorkThatCannotRunIsNamed) {
  EXPECT_THAT(Certify(Corpus("recorded/value_zoo")).Messages("REPLAY-004"),
              ElementsAre(HasSubstr("aten::cat was stood in")));
  EXPECT_THAT(Certify(Corpus("recorded/compile_cpu")).Messages("REPLAY-004"),
              ElementsAre(HasSubstr("CompiledFxGraph"), HasSubstr("CompiledFxGraph")));
  EXPECT_THAT(Certify(Corpus("public/triton")).Messages("REPLAY-004"),
              testing::Contains(HasSubstr("triton_poi_fused")));
}

TEST_F(CorpusTest, DamagedRecordingsAreRejectedWithTheCause) {
  EXPECT_THAT(Certify(Corpus("recorded/killed")).ending,
              FieldsAre(1, HasSubstr("the file is cut off")));
  EXPECT_THAT(Certify(Corpus("recorded/sparse_csr")).ending, FieldsAre(1, HasSubstr("sparse CSR")));
}

TEST_F(CorpusTest, PublicTracesPassTheStaticLevel) {
  for (const std::string name : {"dlrm_8r", "gpt2", "linear", "megatron_8r", "resnet_1.0.3",
                                 "resnet_1.1.1", "resnet_ddp_2r", "triton"}) {
    EXPECT_THAT(Certify(Corpus("public/" + name), {"--level", "static"}).ending,
                FieldsAre(0, HasSubstr("certified (static)")))
        << name;
  }
  for (const std::string name : {"all_gather_one_of_2_ranks/1.0.2-chakra.0.0.4.json.gz",
                                 "resnet_one_of_2_ranks/resnet_2gpu_et.json.gz"}) {
    EXPECT_THAT(Certify(Corpus("public/" + name), {"--level", "static"}).ending,
                FieldsAre(3, HasSubstr("of a job of 2 ranks")))
        << name;
  }
}

TEST_F(CorpusTest, WriterQuirksAreNotRejected) {
  int files = 0;
  for (const fs::directory_entry& file : fs::directory_iterator(Corpus("writer_quirks"))) {
    const Certified certified = Certify(file.path(), {"--level", "static"});
    EXPECT_EQ(certified.ending.status, certified.Messages("FILE-011").empty() ? 0 : 3)
        << certified.ending;
    ++files;
  }
  EXPECT_GT(files, 0);
}

TEST_F(CorpusTest, ValidateTraceCountsAsParamDoes) {
  EXPECT_THAT(
      RunProgram({"validate_trace", Corpus("public/resnet_one_of_2_ranks/resnet_2gpu_et.json.gz")}),
      FieldsAre(0, HasSubstr("num ops = 3711, num comms = 27,")));
  EXPECT_THAT(RunProgram({"validate_trace", Corpus("public/gpt2/hf_GPT2_et.json.gz")}),
              FieldsAre(0, HasSubstr("num ops = 8581,")));
}

TEST_F(CorpusTest, AGpuTraceReplaysOnTheCpu) {
  EXPECT_THAT(
      RunProgram({"et_replay", "--input", Corpus("public/linear/linear_et.json.gz"),
                  "--warmup-iter", "0", "--iter", "1"}),
      FieldsAre(0, testing::AllOf(HasSubstr("Device: CPU"), testing::Not(HasSubstr("stood in")))));
}

}  // namespace
}  // namespace et
