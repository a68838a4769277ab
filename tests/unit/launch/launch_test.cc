#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <array>
#include <csignal>
#include <iostream>
#include <thread>

#include "et/base/files.h"
#include "et/driver/job_result.h"
#include "et/driver/wire.h"
#include "et/launch/child.h"
#include "et/launch/memory.h"
#include "et/launch/rank_failure.h"
#include "et/launch/sockets.h"
#include "et/launch/supervisor.h"
#include "et/testing/matchers.h"

namespace et {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

Environment With(Environment base, Environment changes) {
  changes.merge(base);
  return changes;
}

Environment Srun(Environment changes = {}) {
  return With({{"SLURM_JOB_ID", "77"},
               {"SLURM_STEP_ID", "0"},
               {"SLURM_PROCID", "5"},
               {"SLURM_NTASKS", "11"},
               {"SLURM_STEP_TASKS_PER_NODE", "4(x2),3"},
               {"SLURM_STEP_NODELIST", "gpu[007-009]"}},
              std::move(changes));
}

Identity Detect(const Environment& environment) {
  return DetectLauncher(environment)->value_or(Identity{.launcher = "none"});
}

std::string Who(const Environment& environment) {
  const Identity who = Detect(environment);
  return who.launcher + " " + std::to_string(who.rank) + "/" + std::to_string(who.world_size) +
         ", " + std::to_string(who.local_size) + " here, " + who.store_host;
}

TEST(Launcher, EachIsKnownByItsVariables) {
  EXPECT_EQ(Who(Srun()), "srun 5/11, 4 here, gpu007");
  EXPECT_EQ(Who({{"OMPI_COMM_WORLD_RANK", "1"}, {"OMPI_COMM_WORLD_SIZE", "2"}}),
            "Open MPI 1/2, 2 here, 127.0.0.1");
  EXPECT_EQ(Who({{"PMI_RANK", "2"}, {"PMI_SIZE", "3"}}), "MPICH 2/3, 3 here, 127.0.0.1");
  EXPECT_EQ(Who({{"MV2_COMM_WORLD_RANK", "3"},
                 {"MV2_COMM_WORLD_SIZE", "4"},
                 {"MV2_COMM_WORLD_LOCAL_SIZE", "2"},
                 {"MASTER_ADDR", "head"}}),
            "MVAPICH 3/4, 2 here, head");
  EXPECT_EQ(Who({{"RANK", "0"}, {"WORLD_SIZE", "2"}, {"MASTER_ADDR", "head"}}),
            "RANK and WORLD_SIZE 0/2, 1 here, head");
}

TEST(Launcher, TorchrunUnderSrunCountsAndHostsTheStore) {
  const Environment environment = Srun({{"TORCHELASTIC_RUN_ID", "x"},
                                        {"RANK", "9"},
                                        {"WORLD_SIZE", "16"},
                                        {"LOCAL_WORLD_SIZE", "8"},
                                        {"MASTER_ADDR", "head"},
                                        {"MASTER_PORT", "1234"},
                                        {"TORCHELASTIC_USE_AGENT_STORE", "True"}});
  EXPECT_EQ(Who(environment), "torchrun 9/16, 8 here, head");
  EXPECT_EQ(Detect(environment).store_port, 1234);
  EXPECT_TRUE(Detect(environment).store_is_hosted);
  EXPECT_NE(Detect(environment).key_prefix,
            Detect(With(environment, {{"TORCHELASTIC_RESTART_COUNT", "1"}})).key_prefix);
}

TEST(Launcher, ABatchOrInteractiveShellIsNone) {
  EXPECT_EQ(Detect({}).launcher, "none");
  EXPECT_EQ(Detect(Srun({{"SLURM_STEP_ID", ""}})).launcher, "none");
  EXPECT_EQ(Detect(Srun({{"SLURM_STEP_ID", "4294967290"}})).launcher, "none");
}

TEST(Launcher, RanksOfOneStepDeriveOnePort) {
  const int port = Detect(Srun()).store_port;
  EXPECT_TRUE(port > 1024 && port < 32768) << port;
  EXPECT_EQ(Detect(Srun({{"SLURM_PROCID", "0"}})).store_port, port);
  EXPECT_NE(Detect(Srun({{"SLURM_STEP_ID", "1"}})).store_port, port);
  EXPECT_EQ(Detect(Srun({{"SLURM_PROCID", "0"}})).key_prefix, Detect(Srun()).key_prefix);
  EXPECT_NE(Detect(Srun({{"SLURM_STEP_ID", "1"}})).key_prefix, Detect(Srun()).key_prefix);
}

TEST(Launcher, AHydraRunOnOneMachineIsKnownByItsProxy) {
  std::array<int, 2> ends{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  const Descriptor first(ends[0]);
  const Descriptor second(ends[1]);
  EXPECT_EQ(PeerProcess(first.get()), getpid());

  const auto run_of = [](int socket, const std::string& local_size) {
    const Identity identity = Detect({{"PMI_RANK", "1"},
                                      {"PMI_SIZE", "2"},
                                      {"PMI_FD", std::to_string(socket)},
                                      {"MPI_LOCALNRANKS", local_size},
                                      {"MASTER_ADDR", "head"}});
    return std::pair(identity.store_port, identity.key_prefix);
  };
  EXPECT_EQ(run_of(first.get(), "2"), run_of(second.get(), "2"));
  EXPECT_NE(run_of(first.get(), "2"), run_of(-1, "2"));
  EXPECT_EQ(run_of(first.get(), "1"), run_of(-1, "1")) << "each machine has a proxy of its own";
}

TEST(Launcher, MpirunsRanksMeetThoughOnlySomeAreInAnSrunStep) {
  const Environment first = {{"SLURM_JOB_ID", "77"},
                             {"SLURM_JOB_NODELIST", "gpu[1-2]"},
                             {"OMPI_COMM_WORLD_RANK", "0"},
                             {"OMPI_COMM_WORLD_SIZE", "2"},
                             {"OMPI_COMM_WORLD_LOCAL_SIZE", "1"}};
  const Identity second = Detect(With(
      first,
      {{"OMPI_COMM_WORLD_RANK", "1"}, {"SLURM_STEP_ID", "0"}, {"SLURM_STEP_NODELIST", "gpu2"}}));
  EXPECT_EQ(second.store_host, "gpu1");
  EXPECT_EQ(second.store_port, Detect(first).store_port);
}

TEST(Launcher, BadVariablesAreNamed) {
  for (const char* const name : {"SLURM_PROCID", "SLURM_NTASKS", "MASTER_PORT"}) {
    EXPECT_THAT(DetectLauncher(Srun({{name, "-3"}})), FailsWith(HasSubstr(name)));
  }
  EXPECT_THAT(DetectLauncher(Srun({{"SLURM_PROCID", "11"}})), FailsWith(HasSubstr("0 to 10")));
  EXPECT_THAT(DetectLauncher(Srun({{"SLURM_STEP_NODELIST", ""}})),
              FailsWith(HasSubstr("set MASTER_ADDR")));
}

TEST(FirstHostOfList, ExpandsOnlyTheFirstOfEachRange) {
  EXPECT_EQ(FirstHost("node-1"), "node-1");
  EXPECT_EQ(FirstHost("a,b[1-2]"), "a");
  EXPECT_EQ(FirstHost("gpu[15,007-010],cpu3"), "gpu15");
  EXPECT_EQ(FirstHost("r[2-3]n[08].ib,x"), "r2n08.ib");
  EXPECT_EQ(FirstHost(""), "");
}

TEST(Network, ListensOnAFreeLoopbackPortAndRefusesOneInUse) {
  const Result<Listener> listener = ListenOnLoopback(0);
  ASSERT_THAT(listener, IsOk());
  EXPECT_THAT(ListenOnLoopback(listener->port),
              FailsWith(HasSubstr(std::to_string(listener->port))));
  EXPECT_EQ(LocalAddressTowards("127.0.0.1"), "127.0.0.1");
}

class InFolder : public ::testing::Test {
 protected:
  const fs::path& root() const { return folder_.path(); }

  void Write(const fs::path& file, const std::string& text) const {
    fs::create_directories((root() / file).parent_path());
    ASSERT_THAT(WriteAtomically(root() / file, text), IsOk());
  }

 private:
  TemporaryFolder folder_ = *TemporaryFolder::Create();
};

using Memory = InFolder;

TEST_F(Memory, IsTheLeastRoomOfTheMachineAndEachEnclosingGroup) {
  Write("proc/meminfo", "MemTotal: 99 kB\nMemAvailable: 50 kB\n");
  EXPECT_EQ(AvailableMemory(root()), 50 * 1024);
  Write("proc/self/cgroup", "3:cpu:/other\n0::/job/step\n");
  Write("sys/fs/cgroup/job/step/memory.max", "max\n");
  Write("sys/fs/cgroup/job/memory.max", "9000\n");
  Write("sys/fs/cgroup/job/memory.stat", "file 5000\nanon 1000\n");
  EXPECT_EQ(AvailableMemory(root()), 8000);
}

TEST_F(Memory, FollowsVersionOneGroups) {
  Write("proc/self/cgroup", "4:memory:/job\n");
  Write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "7000\n");
  Write("sys/fs/cgroup/memory/job/memory.stat", "total_rss 500\n");
  EXPECT_EQ(AvailableMemory(root()), 6500);
}

TEST(Replay009, AcceptsAnExactFitAndRejectsOneByteLess) {
  const std::vector<Cost> costs(2, {.peak_bytes = (1 << 30) - kProcessBytes});
  EXPECT_FALSE(CheckMemory(costs, std::int64_t{2} << 30));
  EXPECT_THAT(CheckMemory(costs, (std::int64_t{2} << 30) - 1).value_or(Finding()),
              IsFinding("REPLAY-009",
                        AllOf(HasSubstr("2.0 GiB for 2 ranks"), HasSubstr("--recycle-storages"))));
  EXPECT_GT(PeakResidentBytes(), 1 << 20);
}

Result<JobResult> RunLocalRanks(const LocalRun& run) { return ReadResults(Supervise(run)); }

class Supervisor : public InFolder {
 protected:
  // Runs shell commands as ranks. `report` hands back the results that were staged for the rank;
  // `move` makes its count of ticks differ from that of a process still starting.
  Result<JobResult> RunRanks(const std::string& first, const std::string& second,
                             std::chrono::milliseconds timeout = 30s) {
    const std::string script =
        "set -- $ET_SUPERVISOR_LINK; rank=$1 board=/proc/$$/fd/$4 results=/proc/$$/fd/$5\n"
        "ulimit -c 0; report() { cat \"$0/$rank\" > $results; }\n"
        "move() { printf '\\002' 1<> $board; }\n"
        "if [ $rank = 0 ]; then " +
        first + "; else " + second + "; fi";
    return RunLocalRanks({.command = {"/bin/sh", "-c", script, root().string()},
                          .processes = 2,
                          .timeout = timeout,
                          .on_progress = [](double share) { EXPECT_EQ(share, 0); }});
  }

  void Stage(const RankResult& result) const {
    Write(std::to_string(result.rank), Encode(std::vector{result}));
  }
};

TEST_F(Supervisor, GathersResultsInOrderOfRank) {
  Stage({.rank = 0, .finished = true});
  Stage({.rank = 1, .finished = true, .setup = {.device = "cpu"}});
  const JobResult outcome = *RunRanks("sleep 0.05; report", "report");
  EXPECT_TRUE(outcome.finished && outcome.findings.empty());
  EXPECT_EQ(outcome.ranks.at(1).setup.device, "cpu");
}

TEST_F(Supervisor, ACrashIsAFindingWithTheRanksLastWords) {
  const JobResult outcome = *RunRanks("exec sleep 60", "echo farewell; kill -SEGV $$");
  EXPECT_FALSE(outcome.finished);
  EXPECT_THAT(outcome.findings,
              ElementsAre(IsFinding("REPLAY-006",
                                    AllOf(HasSubstr("rank 1 crashed"), HasSubstr("farewell")))));
}

TEST_F(Supervisor, AKillFromOutsideIsTheMachinesFault) {
  const Result<JobResult> outcome = RunRanks("exec sleep 60", "kill -KILL $$");
  ASSERT_THAT(outcome, FailsWith(HasSubstr("rank 1 was killed from outside")));
  EXPECT_EQ(outcome.error().fault, Fault::kMachine);
}

TEST_F(Supervisor, AStoppedRankIsNamedBeforeOneThatOnlyWaits) {
  const Result<JobResult> outcome = RunRanks("move; exec sleep 60", "kill -STOP $$", 100ms);
  ASSERT_THAT(outcome, FailsWith(HasSubstr("rank 1 was stopped from outside")));
  EXPECT_EQ(outcome.error().fault, Fault::kMachine);
}

TEST_F(Supervisor, AStalledRankEndsTheRun) {
  Stage({.rank = 0, .finished = true});
  const JobResult outcome = *RunRanks("move; report", "move; exec sleep 60", 500ms);
  EXPECT_FALSE(outcome.finished);
  EXPECT_THAT(outcome.findings, ElementsAre(IsFinding("REPLAY-007", HasSubstr("rank 1 stalled"))));
}

TEST_F(Supervisor, StopsRanksThatTakeMoreMemoryThanThereIs) {
  const JobResult outcome = *RunLocalRanks({.command = {"sleep", "60"}, .memory = 1});
  EXPECT_FALSE(outcome.finished);
  EXPECT_THAT(outcome.findings, ElementsAre(IsFinding("REPLAY-009", HasSubstr("rank 0 held"))));
}

TEST_F(Supervisor, ARankIsTheFirstThatTheKernelKills) {
  EXPECT_THAT(RunRanks("cat /proc/$$/oom_score_adj; exit 3", "exec sleep 60"),
              FailsWith(HasSubstr("last printed: 1000")));
}

TEST_F(Supervisor, AnExitWithoutResultsShowsTheOutput) {
  EXPECT_THAT(RunRanks("echo no library >&2; exit 3", "exec sleep 60"),
              FailsWith(AllOf(HasSubstr("rank 0"), HasSubstr("no library"))));
  EXPECT_THAT(RunLocalRanks({.command = {(root() / "absent").string()}}),
              FailsWith(HasSubstr("could not be started")));
}

TEST_F(Supervisor, ARanksOwnErrorOrFindingIsPassedOn) {
  Stage({.rank = 1, .error = UsageError("no such step")});
  EXPECT_THAT(RunRanks("exec sleep 60", "report; exit 2"), FailsWith(HasSubstr("no such step")));
  RankResult failed{.rank = 1};
  failed.findings.Add({.rule = Rule::kOperatorFailed, .place = {1, 12}});
  Stage(failed);
  EXPECT_THAT(RunRanks("exec sleep 60", "report; exit 1")->findings, ElementsAre(IsAt(1, 12)));
}

TEST(SupervisedRank, FindsItsIdentityAndHandsBackResults) {
  EXPECT_FALSE(Supervision::Find({}));
  EXPECT_FALSE(Supervision::Find({{"ET_SUPERVISOR_LINK", "nonsense"}}));
  const Descriptor board(memfd_create("board", MFD_CLOEXEC));
  const Descriptor results(memfd_create("results", MFD_CLOEXEC));
  ASSERT_EQ(ftruncate(board.get(), sizeof(Progress)), 0);
  const std::string file = std::to_string(results.get());
  const Supervision link =
      Supervision::Find(
          {{"ET_SUPERVISOR_LINK", "1 4 5000 " + std::to_string(board.get()) + " " + file + " -1"}})
          .value_or(Supervision());
  EXPECT_EQ(link.identity.rank, 1);
  EXPECT_EQ(link.identity.local_size, 4);
  ASSERT_THAT(link.Send("results"), IsOk());
  EXPECT_EQ(*ReadFile("/proc/self/fd/" + file), "results");
  EXPECT_THAT(Supervision().Send("results"), FailsWith(HasSubstr("cannot hand back")));
}

void FailUnderOwnWatch(int signal) {
  static Progress progress;
  progress.Enter(12, "aten::mm", /*waits=*/false);
  WatchOwnRank(progress, signal == 0 ? 100ms : 60s,
               [](const Finding& finding) { std::cerr << finding; });
  std::raise(signal);
  std::this_thread::sleep_for(60s);
}

TEST(UnsupervisedRankDeathTest, ReportsItsOwnCrashOrStall) {
  EXPECT_EXIT(FailUnderOwnWatch(SIGFPE), testing::KilledBySignal(SIGFPE),
              "node 12: error REPLAY-006: rank 0 crashed .* in aten::mm");
  EXPECT_EXIT(FailUnderOwnWatch(0), testing::ExitedWithCode(1),
              "node 12: error REPLAY-007: rank 0 stalled in aten::mm");
}

class Stalls : public testing::Test {
 protected:
  StallDetector::Clock::time_point now_;
  StallDetector detector_{[this] { return now_; }};
};

TEST_F(Stalls, AreTimedAnewWhenTheCountMoves) {
  EXPECT_FALSE(detector_.HasStalled(1, 0ms));
  now_ += 2ms;
  EXPECT_TRUE(detector_.HasStalled(1, 1ms));
  EXPECT_FALSE(detector_.HasStalled(1, 2ms));
  EXPECT_FALSE(detector_.HasStalled(2, 0ms));
}

TEST_F(Stalls, DoNotIncludeTheTimeThatTheJobWasSuspended) {
  detector_.HasStalled(1, 0ms);
  now_ += 1h;
  EXPECT_FALSE(detector_.HasStalled(1, 2s));
  EXPECT_EQ(detector_.longest_gap(), 1h);
}

TEST(Sibling, LiesBesideTheRunningProgram) {
  EXPECT_TRUE(fs::equivalent(SiblingProgram("job_tests"), "/proc/self/exe"));
}

}  // namespace
}  // namespace et
