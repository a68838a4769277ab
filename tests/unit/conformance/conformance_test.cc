#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>

#include "et/compare/comparisons.h"
#include "et/conformance/gtest/gtest_checks.h"
#include "et/conformance/session.h"
#include "et/driver/wire.h"
#include "et/launch/memory.h"
#include "et/rules/job_analysis.h"
#include "et/testing/matchers.h"
#include "et/testing/trace_builder.h"

namespace et {
namespace {

using enum CheckOutcome;
using ::testing::HasSubstr;

Job Analyzed(const std::string& name) { return *AnalyzeJob(ET_SOURCE_DIR "/fixtures/" + name, {}); }

// Hands back a faultless replay of a job of all-reduces, after `spoil` has had the last rank's
// part.
class FakeReplayer : public Replayer {
 public:
  Result<JobResult> Run(const Job& job, const ReplayRequest& request) override {
    requests.push_back(request);
    std::vector<RankResult> results;
    for (const RankDigest& rank : job.ranks) {
      RankResult result{.rank = rank.comms.rank,
                        .finished = true,
                        .account = rank.account,
                        .evidence = {.checksums = {{1, 2, 2}}}};
      if (request.job.plan.mode != Mode::kComm) result.evidence.executed.push_back(1);
      if (request.job.plan.mode != Mode::kCompute) result.evidence.executed.push_back(2);
      const std::vector<Digest> each(job.world_size);
      result.evidence.digests.assign(rank.comms.collectives.size(), {each, each});
      results.push_back(result);
    }
    if (spoil) spoil(request, results.back());
    return CombineResults(results);
  }
  bool is_local() const override { return true; }
  int CountGpus() override { return gpus; }

  std::function<void(const ReplayRequest&, RankResult&)> spoil;
  std::vector<ReplayRequest> requests;
  int gpus = 0;
};

class SessionTest : public ::testing::Test {
 protected:
  Result<Certificate> Conclude(const std::string& left_out = "") {
    replayer_.requests.clear();
    Session session("job", job_, options_, replayer_);
    for (const std::string& name : session.CheckNames()) {
      if (name != left_out) outcomes_[name] = session.RunCheck(name).outcome;
    }
    return session.Conclude();
  }

  // The verdict, then the ids of all findings.
  std::string Checked(const std::string& left_out = "") {
    const Result<Certificate> certificate = Conclude(left_out);
    if (!certificate.ok()) return certificate.error().message;
    std::string text(ToString(certificate->verdict));
    for (const Finding& finding : certificate->findings) {
      text += " " + std::string(Describe(finding.rule).id);
    }
    return text;
  }

  void Plant(Rule rule) {
    job_.findings.Add({.rule = rule, .place = {1, 7}, .message = "planted"});
  }
  void Expect(std::string_view list) { options_.expected_failures = *ParseExpectedFailures(list); }

  Job job_ = Analyzed("ddp_2r");
  ConformanceOptions options_ = {.available_memory = std::int64_t{1} << 40};
  FakeReplayer replayer_;
  std::map<std::string, CheckOutcome> outcomes_;
};

TEST_F(SessionTest, CertifiesAfterRunningEachModeOnce) {
  EXPECT_EQ(Checked(), "certified");
  for (const auto& [name, outcome] : outcomes_) {
    // The fake runs no operator, and the job has no Kineto trace and no notes.
    const bool is_idle = name == "Replay.InnerCallsMatch" || name == "Replay.TimeIsTheJobs" ||
                         name == "Replay.KinetoShowsNoMore" || name == "Static.FitsItsGpu";
    const CheckOutcome without_notes = is_idle ? kNothingToCheck : kPassed;
    EXPECT_EQ(outcome, name == kReplicasCheck ? kNotRun : without_notes) << name;
  }
  EXPECT_EQ(replayer_.requests.size(), 4U);
  const RankCertificate rank = Conclude()->ranks.at(1);
  EXPECT_EQ(rank.operators_replayed, rank.account.operators.total());
  EXPECT_EQ(rank.collectives_verified, 3);
}

TEST_F(SessionTest, TheHostsMemoryCountsOnlyIfTheRanksUseIt) {
  options_.available_memory = 0;
  replayer_.gpus = 2;
  EXPECT_EQ(Checked(), "certified");
  replayer_.gpus = 1;
  EXPECT_EQ(Checked(), "incomplete REPLAY-009");
}

TEST_F(SessionTest, RecyclingIsNotBlamedForResultsThatNeverRepeat) {
  replayer_.spoil = [&](const ReplayRequest& request, RankResult& rank) {
    const double noise = 1e-9 * static_cast<double>(replayer_.requests.size());
    rank.evidence.checksums = {{1, 2 + noise, 2},
                               {2, request.job.plan.recycle_storages ? 1. : -1., 1}};
  };
  EXPECT_EQ(Checked(), "certified");
  EXPECT_TRUE(Conclude()->assumptions.contains(Assumption::kUnrepeatable));
}

TEST_F(SessionTest, LowerLevelsRunNothingOrOneProbe) {
  options_.level = Level::kStatic;
  EXPECT_EQ(Checked(), "certified");
  EXPECT_TRUE(replayer_.requests.empty());
  options_ = {.level = Level::kProbe, .available_memory = 0};
  EXPECT_EQ(Checked(), "certified");
  EXPECT_TRUE(replayer_.requests.size() == 1 && replayer_.requests[0].probes);
}

TEST_F(SessionTest, AJobWithoutCollectivesHasNoneToCheck) {
  job_ = Analyzed("view_then_inplace");
  EXPECT_EQ(Checked(), "certified");
  EXPECT_EQ(outcomes_["Replay.CommOnly"], kNothingToCheck);
  EXPECT_EQ(replayer_.requests.size(), 2U);
}

TEST_F(SessionTest, OneFileOfALargerJobIsIncomplete) {
  job_ = Analyzed("ddp_2r/rank-1.json.gz");
  EXPECT_EQ(Checked(), "incomplete PATH-004");
  EXPECT_EQ(outcomes_["Static.RanksAgree"], kNotRun);
  EXPECT_EQ(outcomes_["Replay.Combined"], kPassed);
}

TEST_F(SessionTest, EachStaticErrorFailsItsOwnCheckAndStopsTheReplay) {
  const Job healthy = job_;
  const std::map<Rule, std::string> checks = {
      {Rule::kMissingRank, "EveryRankHasATrace"},  {Rule::kCutOff, "FilesAreWhole"},
      {Rule::kParentCycle, "GraphIsSound"},        {Rule::kItemSize, "OperatorsAreWellFormed"},
      {Rule::kSplits, "CollectivesAreWellFormed"}, {Rule::kSizeDiffers, "RanksAgree"},
      {Rule::kDeadlock, "NothingDeadlocks"}};
  for (const auto& [rule, check] : checks) {
    job_ = healthy;
    Plant(rule);
    EXPECT_EQ(Checked(), "nonconformant " + std::string(Describe(rule).id));
    for (const auto& [name, outcome] : outcomes_) {
      EXPECT_EQ(outcome == kFailed, name == "Static." + check) << name;
    }
    EXPECT_TRUE(replayer_.requests.empty());
  }
}

TEST_F(SessionTest, AnErrorOutranksWhatIsIncompleteAndGivesTheReason) {
  Plant(Rule::kNoOperator);
  Plant(Rule::kItemSize);
  EXPECT_EQ(Conclude()->reason, "rank-1.json.gz: node 7: error TENSOR-003: planted");
}

TEST_F(SessionTest, AWarningStandsUnlessStrict) {
  Plant(Rule::kWorkerIds);
  EXPECT_EQ(Checked(), "certified GRAPH-005");
  options_.is_strict = true;
  EXPECT_EQ(Checked(), "nonconformant GRAPH-005");
}

TEST_F(SessionTest, AFilteredRunIsNeverCertified) {
  EXPECT_EQ(Checked("Static.GraphIsSound"), "incomplete KIT-001");
}

TEST_F(SessionTest, ExpectedFailuresMustOccurAndExcuseNothingElse) {
  options_.level = Level::kStatic;
  Expect("TENSOR-003 rank=1");
  EXPECT_EQ(Checked(), "regressed KIT-002");
  Plant(Rule::kItemSize);
  EXPECT_EQ(Checked(), "known_failures TENSOR-003");
  EXPECT_EQ(outcomes_["Static.OperatorsAreWellFormed"], kKnownFailure);
  Plant(Rule::kSplits);
  EXPECT_EQ(Checked(), "nonconformant TENSOR-003 COMM-005");
}

TEST_F(SessionTest, TooLittleMemoryIsIncompleteAndSkipsWhatDoesNotFit) {
  options_.available_memory = 1;
  EXPECT_EQ(Checked(), "incomplete REPLAY-009");
  EXPECT_TRUE(replayer_.requests.empty());
  options_.available_memory = 2 * (kProcessBytes + job_.ranks[0].cost.recycled_peak_bytes);
  EXPECT_EQ(Checked(), "incomplete REPLAY-009");
  EXPECT_EQ(outcomes_["Replay.Combined"], kPassed);
  EXPECT_EQ(outcomes_["Replay.RecyclingKeepsResults"], kIncomplete);
}

TEST_F(SessionTest, AFindingOfEveryModeCountsOnce) {
  replayer_.spoil = [](const ReplayRequest&, RankResult& rank) {
    rank.findings.Add(Rule::kStoodIn, 1, "custom");
  };
  EXPECT_EQ(Checked(), "incomplete REPLAY-004");
  EXPECT_EQ(Conclude()->findings.begin()->count, 1);
}

TEST_F(SessionTest, NothingRunsAfterACrash) {
  replayer_.spoil = [](const ReplayRequest&, RankResult& rank) {
    rank.finished = false;
    rank.findings.Add(Rule::kCrash, 1, "crashed");
  };
  EXPECT_EQ(Checked(), "nonconformant REPLAY-006");
  EXPECT_EQ(replayer_.requests.size(), 1U);
}

TEST_F(SessionTest, ThereIsNoVerdictIfTheMachineFailsOrARunEndsUnexplained) {
  replayer_.spoil = [](const ReplayRequest&, RankResult& rank) {
    rank.error = MachineError("disk");
  };
  EXPECT_EQ(Checked(), "disk");
  replayer_.spoil = [](const ReplayRequest&, RankResult& rank) { rank.finished = false; };
  EXPECT_THAT(Checked(), HasSubstr("could not run"));
}

TEST_F(SessionTest, AWrongResultInOneModeIsNotVerified) {
  replayer_.spoil = [](const ReplayRequest& request, RankResult& rank) {
    if (request.job.plan.mode == Mode::kComm) rank.evidence.digests[0].received[1].hash = 5;
  };
  EXPECT_THAT(Checked(), HasSubstr("nonconformant REPLAY-008"));
  EXPECT_EQ(Conclude()->ranks.at(1).collectives_verified, 2);
}

TEST_F(SessionTest, EachComparisonCanFail) {
  const NodeId node = job_.ranks[1].comms.collectives[0].node;
  replayer_.spoil = [node](const ReplayRequest& request, RankResult& rank) {
    if (request.job.plan.mode == Mode::kComm) rank.evidence.executed.clear();
    if (!request.job.plan.recycle_storages) rank.evidence.checksums[0].sum = 1;
    rank.evidence.recording.missing_operators.Add(Rule::kRecordingDiffers, node, "missing");
  };
  EXPECT_EQ(Checked(), "nonconformant REPLAY-012 REPLAY-013 REPLAY-014");
}

// Checks become tests only if they are registered before the program's tests run.
bool RegisterChecksOfAHealthyJob() {
  static FakeReplayer replayer;
  const RankDigest rank{.comms = {.collectives = {Collective()}}};
  static Session session("job",
                         {.world_size = 2,
                          .ranks = {rank, rank},
                          .match = JobMatch{.is_runnable = true},
                          .gpu_memory = {{0, {.capacity = std::int64_t{1} << 40}}},
                          .replica_findings = Findings()},
                         {.level = Level::kStatic}, replayer);
  RegisterChecks(session, "Registered", [](const CheckResult& result) {
    const ::testing::TestInfo& test = *::testing::UnitTest::GetInstance()->current_test_info();
    EXPECT_EQ(std::string(test.test_suite_name()) + "." + test.name(), "Registered" + result.name);
    EXPECT_EQ(result.outcome, kPassed);
  });
  return true;
}

[[maybe_unused]] const bool kAreRegistered = RegisterChecksOfAHealthyJob();

TEST(ExpectedFailures, MatchByRulePlaceAndText) {
  const Finding finding{
      .rule = Rule::kSizeDiffers, .message = "sizes differ here", .involves = {{0, 8}, {1, 9}}};
  const auto matches = [&](const std::string& line) {
    return ParseExpectedFailures("# why\r\n\r\n " + line + "\r\n")->at(0).Matches(finding);
  };
  EXPECT_TRUE(matches("MATCH-004"));
  EXPECT_TRUE(matches("MATCH-004 node=9 rank=1 differ here"));
  EXPECT_FALSE(matches("MATCH-003"));
  EXPECT_FALSE(matches("MATCH-004 rank=0 node=9"));
  EXPECT_FALSE(matches("MATCH-004 other words"));
}

TEST(ExpectedFailures, ErrorsNameTheLine) {
  EXPECT_THAT(ParseExpectedFailures("# a\n\nNOPE-1"), FailsWith(HasSubstr("line 3: \"NOPE-1\"")));
  EXPECT_THAT(ParseExpectedFailures("OP-001 rank=x"), FailsWith(HasSubstr("not a number")));
  EXPECT_THAT(ParseExpectedFailures("# a\rNOPE-1"), FailsWith(HasSubstr("line 2")));
}

}  // namespace
}  // namespace et
