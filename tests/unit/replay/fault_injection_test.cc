#include "et/backend/gloo_backend.h"
#include "et/builder/build_program.h"
#include "et/driver/verify_collectives.h"
#include "et/replay/executor.h"
#include "et/replay/prep_comms.h"
#include "et/testing/backend_contract.h"
#include "et/testing/faulty_backend.h"
#include "et/testing/matchers.h"
#include "et/trace/reader.h"

namespace et {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Le;

bool ReceivesFromAPeer(const PreparedComm& call) {
  for (int member = 0; member < call.group_size(); ++member) {
    if (member == call.group_rank()) continue;
    for (const Slice& slice : OutputsReceivedFrom(call.collective, call.membership, member)) {
      if (slice.count > 0) return true;
    }
  }
  return false;
}

// Replays a job that has every collective over Gloo, with a faulty backend on rank 1.
class FaultInjection : public ::testing::TestWithParam<BackendFault> {
 protected:
  static constexpr int kRanks = 3;

  void SetUp() override {
    const std::filesystem::path job = ET_SOURCE_DIR "/fixtures/collectives_3r";
    for (int rank = 0; rank < kRanks; ++rank) {
      const Trace trace = ReadTrace(job / ("rank-" + std::to_string(rank) + ".json.gz"));
      AssumedCatalog catalog;
      plans_.push_back(*BuildPlan(BuildProgram({trace}), {Mode::kComm}, catalog));
      ranks_.push_back(plans_.back().comms.Pack());
      ranks_.back().rank = rank;
    }
    match_ = MatchJob(ranks_);
    ASSERT_TRUE(match_.is_runnable);
  }

  // Returns how many of each rank's calls were found wrong.
  std::vector<std::int64_t> Replay(BackendFault fault, const FaultyBackend::Chooser& is_spoiled) {
    std::vector<RankResult> results(kRanks);
    RunRanksAsThreads(kRanks, [&](Rendezvous& rendezvous) {
      const int rank = rendezvous.identity().rank;
      FaultyBackend backend(MakeGlooBackend(rendezvous), fault, [&](const PreparedComm& call) {
        return rank == 1 && is_spoiled(call);
      });
      const PreparedComms comms = PrepComms(plans_[rank].comms.collectives, match_, rank);
      ASSERT_THAT(backend.CreateGroups(comms.groups), IsOk());
      CpuDevice device;
      Progress progress;
      Executor executor(plans_[rank], {device, progress, &backend, comms.calls,
                                       static_cast<std::uint64_t>(rank), /*verifies=*/true});
      executor.Prepare();
      EXPECT_TRUE(executor.RunPass());
      results[rank] = executor.Summarize();
      EXPECT_THAT(results[rank].findings, IsEmpty());
      EXPECT_THAT(rendezvous.Barrier("finish"), IsOk());
    });
    std::vector<std::int64_t> wrong = VerifyCollectives(ranks_, match_, results, findings_);
    for (int rank = 0; rank < kRanks; ++rank) {
      wrong[rank] = std::ssize(ranks_[rank].collectives) - wrong[rank];
    }
    return wrong;
  }

  std::vector<Plan> plans_;
  std::vector<CallLog> ranks_;
  JobMatch match_;
  Findings findings_;
};

TEST_F(FaultInjection, ALateRankStillGetsEveryResultRight) {
  EXPECT_THAT(Replay(BackendFault::kDelay, ReceivesFromAPeer), ElementsAre(0, 0, 0));
  EXPECT_THAT(findings_, IsEmpty());
}

TEST_P(FaultInjection, OneSpoiledCallIsNamed) {
  const auto victim =
      std::ranges::find(plans_[1].comms.collectives, CollectiveKind::kAllReduce, &Collective::kind);
  Replay(GetParam(),
         [&](const PreparedComm& call) { return call.collective.node == victim->node; });
  EXPECT_THAT(findings_, ElementsAre(AllOf(IsFinding("REPLAY-008", HasSubstr(ToText(*victim))),
                                           IsAt(1, victim->node))));
}

TEST_P(FaultInjection, IsCaughtInEveryKindOfCall) {
  const auto spoiled = std::ranges::count_if(
      PrepComms(plans_[1].comms.collectives, match_, 1).calls, ReceivesFromAPeer);
  ASSERT_GE(spoiled, 15);
  EXPECT_THAT(Replay(GetParam(), ReceivesFromAPeer), ElementsAre(0, spoiled, Le(1)));
  // In the all-reduce of ranks 1 and 2 no majority tells which of two results is right.
  for (const Finding& finding : findings_) {
    if (finding.place.rank == 1) continue;
    EXPECT_THAT(finding.message, AllOf(HasSubstr("[101]"), HasSubstr("differs from the other")));
  }
}

std::string NameOf(const ::testing::TestParamInfo<BackendFault>& tested) {
  constexpr std::array kNames = {"Drop", "Swap", "Corrupt"};
  return kNames.at(static_cast<std::size_t>(tested.param));
}

INSTANTIATE_TEST_SUITE_P(Gloo, FaultInjection,
                         ::testing::Values(BackendFault::kDrop, BackendFault::kSwap,
                                           BackendFault::kCorrupt),
                         NameOf);

}  // namespace
}  // namespace et
