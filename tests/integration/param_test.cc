// Each of PARAM's flags shows its effect or its notice.

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <sstream>

#include "et/base/text.h"
#include "et/launch/sockets.h"
#include "support/edited_job.h"
#include "support/script.h"

namespace et {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using testing::AllOf;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::Not;

using Param = Script;

// The numbers that stand alone on a line.
std::vector<double> Numbers(const std::string& line) {
  std::vector<double> numbers;
  std::istringstream words(line);
  for (std::string word; words >> word;) {
    if (word.find_first_not_of("0123456789.") == std::string::npos) {
      numbers.push_back(std::stod(word));
    }
  }
  return numbers;
}

// What NVIDIA's cloudai takes from comm_replay's standard output, by "count", "latency", "input"
// or "output" and the collective.
std::map<std::string, std::vector<double>> ReadAsCloudai(const std::string& output) {
  std::map<std::string, std::vector<double>> read;
  std::istringstream lines(output);
  std::string collective;
  std::string table;
  for (std::string line; std::getline(lines, line);) {
    if (Contains(line, "----") || Contains(line, "+++++")) continue;
    std::istringstream words(line);
    std::string first;
    double count = 0;
    if (words >> first >> count && (first == "+" || first == "Replayed")) {
      words >> collective;
      table.clear();
      if (first == "Replayed") read["count " + collective] = {count};
    } else if (Contains(line, "Performance of replayed comms") || line.empty()) {
      table.clear();
    } else if (Contains(line, "Input tensors") || Contains(line, "Output tensors")) {
      table = (Contains(line, "Input") ? "input " : "output ") + collective;
    } else if (line.starts_with("Latency (us)")) {
      table = "latency " + collective;
    } else if (!table.empty()) {
      std::ranges::copy(Numbers(line), std::back_inserter(read[table]));
    }
  }
  return read;
}

TEST_F(Param, CloudaiCanReadCommReplay) {
  const Ending ending =
      Sh("comm_replay --trace-type et --trace-path ddp_2r --num-replays 3 --reuse-tensors 2>err");
  ASSERT_THAT(ending, FieldsAre(0, HasSubstr("Hello from Rank 0: [Rank   0]")));
  auto read = ReadAsCloudai(ending.output);
  EXPECT_THAT(read["count all_reduce"], ElementsAre(9));
  ASSERT_EQ(read["input all_reduce"].size(), 6U);
  EXPECT_EQ(read["input all_reduce"][2], 4);  // The smallest is the loss.
  EXPECT_EQ(read["output all_reduce"], read["input all_reduce"]);
  const std::vector<double>& latency = read["latency all_reduce"];
  ASSERT_EQ(latency.size(), 6U);
  EXPECT_NEAR(latency[0], 9 * latency[3], 0.1);
  EXPECT_GT(latency[2], 0);
  EXPECT_TRUE(std::ranges::is_sorted(std::array{latency[2], latency[4], latency[5], latency[1]}));
}

TEST_F(Param, ValidateTraceAnswersAsParamDoesAndCanFail) {
  EXPECT_THAT(Sh("validate_trace ddp_2r/rank-1.json.gz"),
              FieldsAre(0, ContainsRegex("^num ops = [1-9][0-9]+, num comms = 0, num triton ops = "
                                         "0\nTrace validation result =  True\n")));
  EXPECT_THAT(Sh("zcat mlp_step/* | head -c 9000 >cut.json; validate_trace cut.json"),
              FieldsAre(1, ContainsRegex("result =  False\n.*cut off")));
  EXPECT_THAT(Sh("validate_trace ddp_2r"), FieldsAre(2, HasSubstr("et_conformance")));
}

TEST_F(Param, EtReplayHasParamsDefaultsLinesAndFiles) {
  EXPECT_THAT(
      Sh("et_replay --trace_path ddp_2r --recycle_storages --output-path out --json m.json"),
      FieldsAre(
          0, AllOf(HasSubstr("#Operators to execute:"), HasSubstr("Tensor allocation time:"),
                   HasSubstr("Replay time per iteration:"), HasSubstr("Operator coverage: = 1\n"),
                   HasSubstr("Replay finished successfully."))));
  const json calls = ReadJson(File("out/replayed_trace/replayedCommsPerf.rank-1.json"));
  EXPECT_EQ(calls.size(), 10 * 3);
  EXPECT_EQ(calls.at(0).at("comms"), "all_reduce");
  const json rank = ReadJson(File("m.json")).at("ranks").at(1);
  for (const char* figure : {"compute_ms", "communication_ms", "exposed_communication_ms"}) {
    EXPECT_GT(rank.at(figure), 0) << figure;
  }
  EXPECT_GT(rank.at("peak_bytes").at("process"), rank.at("peak_bytes").at("predicted"));
}

TEST_F(Param, OldSpellingsAndPrefixesMeanTheNewFlags) {
  const auto peak = [](const json& run) { return run["ranks"][0]["peak_bytes"]["predicted"]; };
  const json kept = Measure("et_replay --inp mlp_step/* -c --it=12 -w 0 --cuda -1 --tf32");
  EXPECT_EQ(kept.at("iteration_ms").at("count"), 12);
  const json lazy =
      Measure("et_replay --input mlp_step/* --warmup 0 --enable_lazy_tensor_allocation --eg");
  EXPECT_LT(peak(lazy), peak(kept));
  EXPECT_TRUE(fs::exists(File("replay_et/rank-0.json")));
}

TEST_F(Param, DeadAndVendorFlagsGetANoticeEach) {
  const Words flags = {"--alpha 1",
                       "--batch 1",
                       "--batch-size 1",
                       "--bitwidth 8",
                       "--data-accuracy-uploadpath x",
                       "--delay 1",
                       "--device-memory-threshold 0.5",
                       "--disable-parallel-read",
                       "--dtype float32",
                       "--dump",
                       "--dump-path x",
                       "--enable-local-report",
                       "--force-async",
                       "--ibv-devices x",
                       "--init-device",
                       "--init-only",
                       "--log INFO",
                       "--log-level INFO",
                       "--num-tpu-cores 1",
                       "--output x",
                       "--pooling-factor 1",
                       "--quant-a2a-embedding-dim 1",
                       "--quant-threshold 1",
                       "--regenerate-tensors",
                       "--rows 1",
                       "--separate",
                       "-s",
                       "--use-custom-perf-logger a b",
                       "--use-ext-dist",
                       "--use-ext-pg",
                       "--use-perf-logger a",
                       "--use-timestamp"};
  std::string command = "comm_replay --trace-path ddp_2r --dry-run";
  for (const std::string& flag : flags) command += " " + flag;
  const Ending ending = Sh(command);
  EXPECT_EQ(ending.status, 0) << ending;
  for (const std::string& flag : flags) {
    EXPECT_THAT(ending.output,
                HasSubstr(": " + flag.substr(0, flag.find(' ')) + " has no effect: "));
  }
}

TEST_F(Param, WhatCannotBeHonouredIsAUsageError) {
  const std::map<std::string, std::string> refusals = {
      {"--recycle-storage", "did you mean --recycle-storages?"},
      {"-g", "et_trace plan"},
      {"--generator", "et_trace plan"},
      {"--data-accuracy-dtype float32", "recorded dtypes"},
      {"--data-accuracy-numelems 8", "recorded sizes"},
      {"--trace-type kineto", "--trace-type must be et, not kineto"},
      {"--nw-stack pytorch-xla-tpu", "pytorch-dist"},
      {"--backend mpi", "gloo,nccl"},
      {"--backend gloo --device cuda", "one of the two"},
      {"--init-method file://store", "tcp://HOST:PORT"},
      {"--allow-ops all_reduse", "all_reduse is not a collective"},
      {"--trace-path s3://bucket/job", "is a URL"},
      {"--output-path o --output-ranks 3:1", "0:3"},
      {"--ranks 2", "--auto-shrink"},
      {"--gpu 1000", "no CUDA device"},
      {"-m full", "communication alone"}};
  for (const auto& [flags, message] : refusals) {
    EXPECT_THAT(Sh("comm_replay --trace-path ddp_2r " + flags), FieldsAre(2, HasSubstr(message)));
  }
}

TEST_F(Param, HelpLeadsWithAnExampleAndVersionNamesTheLibraries) {
  EXPECT_THAT(Sh("et_replay --help | head -20"),
              FieldsAre(0, AllOf(HasSubstr("Example: et_replay"), HasSubstr("--trace-path"))));
  EXPECT_THAT(Sh("et_replay --version"),
              FieldsAre(0, ContainsRegex("LibTorch 2.*\nCUDA .*\nNCCL .*\nBackends: Gloo")));
}

TEST_F(Param, ADryRunShowsWhatFiltersLeave) {
  const std::string dry_run = "comm_replay --trace-path missing,collectives_3r --dry-run ";
  EXPECT_THAT(Sh(dry_run + "--allow-list broadcast,wait"),
              FieldsAre(0, AllOf(HasSubstr(" broadcast\n"), Not(HasSubstr("all_reduce")),
                                 Not(HasSubstr("Latency")))));
  EXPECT_THAT(Sh(dry_run + "--max-msg-cnt 2"), FieldsAre(0, HasSubstr("+ 2 msgs recorded")));
}

TEST_F(Param, LeftOutCallsAreReportedAsSkipped) {
  const json run = Measure("et_replay --trace-path ddp_2r --max-msg-cnt 1 --iter 1");
  EXPECT_EQ(run["ranks"][1]["collectives"]["skipped"], 2);
}

TEST_F(Param, RebalancingEvensOutSplitsOnTheChosenRanks) {
  ASSERT_THAT(Sh("comm_replay --trace-path collectives_3r --rebalance-policy equal --no-warm-up "
                 "--allow-ops all_to_allv --output-path --output-ranks 1:2"),
              FieldsAre(0, testing::_));
  EXPECT_FALSE(fs::exists(File("replayed_trace/replayedCommsPerf.rank-0.json")));
  const json calls = ReadJson(File("replayed_trace/replayedCommsPerf.rank-2.json"));
  EXPECT_FALSE(calls.empty());
  for (const json& call : calls) {
    EXPECT_EQ(call["in_split"], json(call["world_size"].get<std::size_t>(), call["out_split"][0]));
  }
}

TEST_F(Param, BlockingChecksResultsAndTimesBatches) {
  EXPECT_THAT(Sh("comm_replay --trace-path ddp_2r --z 1 --c 1 --colls-per-batch 3 --do-warm-up "
                 "--backend gloo --device cpu --nw-stack pytorch-dist --json m.json"),
              FieldsAre(0, AllOf(HasSubstr("6 collectives gave the right result"),
                                 HasSubstr("Batch Latency (ms)"))));
  EXPECT_EQ(ReadJson(File("m.json"))["ranks"][0]["backend"], "Gloo, blocking");
}

TEST_F(Param, OneTraceServesEveryRank) {
  const json run = Measure("comm_replay --trace-path ddp_2r/rank-0.json.gz --use-one-trace");
  EXPECT_EQ(run["collectives"][0]["group"], json({0, 1}));
  EXPECT_EQ(run["ranks"][1]["backend"], "Gloo");
}

TEST_F(Param, RanksMeetAtTheAddressInTheFlags) {
  const int port = ListenOnLoopback(0)->port;
  const std::string replay = "WORLD_SIZE=2 comm_replay --trace-path ddp_2r --timeout 60";
  EXPECT_THAT(Sh(fmt::format("(RANK=1 {0} --pg-init-method tcp://127.0.0.1:{1} & "
                             "RANK=0 {0} --master-ip 127.0.0.1 --master-port {1} && wait $!)",
                             replay, port)),
              FieldsAre(0, HasSubstr("Hello from Rank 1")));
}

TEST_F(Param, AResultThatDiffersFromTheSavedOneFailsTheRun) {
  const std::string replay =
      "comm_replay --trace-path ddp_2r -b --num-replays 1 --data-accuracy-savemodepath saved ";
  ASSERT_THAT(Sh(replay + "--data-accuracy-mode save"), FieldsAre(0, testing::_));
  const std::string check = replay + "--data-accuracy-mode check ";
  EXPECT_THAT(Sh(check + "--seed 5 --data-accuracy-checkmodepath again && ls again/*"),
              FieldsAre(0, HasSubstr("every result matches")));
  // Rank 1 now sends what rank 0 did, so the sums change.
  ASSERT_EQ(Sh("files=(saved/*); cp ${files[0]} ${files[1]}").status, 0);
  EXPECT_THAT(Sh(check), FieldsAre(1, HasSubstr("Replay failed.")));
  EXPECT_EQ(Sh(check + "--data-accuracy-atol 1e9 --data-accuracy-rtol 0").status, 0);
}

TEST_F(Param, TheConfigSkipsOperatorsAndLearnsThoseThatCannotRun) {
  ASSERT_EQ(Sh(R"(zcat mlp_step/* | sed s/aten::relu/my::relu/g >t.json
                  printf '\xef\xbb\xbf{"skip nodes": {"aten::mm": ""}, "import modules": ["m"]}' >c)")
                .status,
            0);
  const std::string replay = "et_replay --input t.json --iter 1 ";
  EXPECT_THAT(
      Sh(replay + "--skip-node-file c"),
      FieldsAre(0, AllOf(HasSubstr("aten::mm was skipped"), HasSubstr("module m is not imported"),
                         HasSubstr("Operator coverage: = 0."))));
  ASSERT_EQ(Sh("sed -i s/aten::clamp_min/my::clamp_min/g t.json").status, 0);
  EXPECT_EQ(Sh(replay + "--replay-config c --update-replay-config").status, 0);
  EXPECT_EQ(ReadJson(File("c"))["skip nodes"].size(), 2U);
  EXPECT_THAT(Sh(replay + "--replay-config missing"), FieldsAre(2, HasSubstr("missing")));
}

TEST_F(Param, ProfilesCarryTheOriginalNodesAndLabels) {
  EXPECT_THAT(Sh("et_replay --input two_steps/* --iter 1 -p -d --profile-memory --output-path o"),
              FieldsAre(0, AllOf(HasSubstr("Time of one operator"), HasSubstr("Largest growth"))));
  const std::string profile = Unzipped(File("o/profiler_trace/rank-0.pt.json.gz"));
  EXPECT_FALSE(json::parse(profile).at("traceEvents").empty());
  EXPECT_THAT(profile, AllOf(HasSubstr("# PARAM replay"), HasSubstr("backward"),
                             ContainsRegex("node [0-9]+"), HasSubstr("aten::")));
}

TEST_F(Param, CommReplayProfilesTheChosenPasses) {
  EXPECT_THAT(
      Sh("comm_replay --trace-path ddp_2r --enable-profiler --output-path o "
         "--profiler-num-replays-start 1 --profiler-num-replays 2 >log && "
         "grep -c '\"c10d::allreduce_\\|\"gloo:all_reduce' o/profiler_trace/rank-1.pt.json"),
      FieldsAre(0, "6\n"));
  EXPECT_THAT(
      *ReadFile(File("o/profiler_trace_summary_report.txt")),
      AllOf(HasSubstr("avg. E2ETime"), HasSubstr("avg. SharedBW"), HasSubstr("all_reduce")));
}

TEST_F(Param, AKinetoTraceGivesTheOriginalTimes) {
  ASSERT_EQ(Sh(R"(mkdir job && cp two_steps/* job && echo '{"traceEvents": [{"ph": "X",
      "cat": "user_annotation", "name": "ProfilerStep#1", "ts": 0, "dur": 2500}]}' >job/k.json)")
                .status,
            0);
  const auto compared = FieldsAre(0, HasSubstr("Original step: 2.500 ms"));
  EXPECT_THAT(Sh("et_replay --trace-path job"), compared);
  EXPECT_THAT(Sh("et_replay --trace-path two_steps --kineto job/k.json"), compared);
}

TEST_F(Param, FlagsThatHelpDoesNotShowAreAccepted) {
  for (const char* const command :
       {"et_replay --input mlp_step/rank-0.json.gz -w 1 --warmup 1 --do-warm-up --no-warm-up "
        "--num_replays 1 --cuda -1 --eg --enable-lazy-tensor-allocation --skip-node-file "
        "c.json --update-skip-node-file --subg ''",
        "comm_replay --trace-path ddp_2r --allow-list all_reduce --c 1 --z 1 "
        "--enable-profiler --profiler-num-replays 1 --profiler-num-replays-start 1 "
        "--data-accuracy-mode save --data-accuracy-path a --data-accuracy-localpath b",
        "comm_replay --trace-path ddp_2r --trace-type et --nw-stack pytorch-dist --backend "
        "gloo --device cpu --master-ip 127.0.0.1 --master-port 1 --init-method env:// "
        "--pg-init-method env:// --verify",
        "comm_replay --trace-path ddp_2r --dry-run --alpha 1 --batch 1 --batch-size 1 "
        "--bitwidth 1 --data-accuracy-uploadpath a --delay 1 --device-memory-threshold 1 "
        "--disable-parallel-read --dtype a --dump --dump-path a --enable-local-report "
        "--force-async --ibv-devices a --init-device --init-only --log a --log-level a "
        "--num-tpu-cores 1 --output a --pooling-factor 1 --quant-a2a-embedding-dim 1 "
        "--quant-threshold 1 --regenerate-tensors --rows 1 -s --separate "
        "--use-custom-perf-logger a b --use-ext-dist --use-ext-pg --use-perf-logger a "
        "--use-timestamp"}) {
    const Ending ending = Sh(command);
    EXPECT_EQ(ending.status, 0) << command << ending;
  }
}

}  // namespace
}  // namespace et
