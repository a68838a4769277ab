#include <fcntl.h>
#include <gmock/gmock.h>

#include <cstdlib>
#include <future>

#include "et/backend/device.h"
#include "et/backend/gloo_backend.h"
#include "et/backend/platform.h"
#include "et/backend/watchdog.h"
#include "et/launch/sockets.h"
#include "et/testing/backend_contract.h"

namespace et::contract {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using namespace std::chrono_literals;

template <typename T>
std::string ErrorOf(const Result<T>& result) {
  return result.ok() ? "no error" : result.error().message;
}

struct GlooRanks {
  static constexpr int kCount = 3;
  static auto MakeBackend(const Rendezvous& rendezvous) { return MakeGlooBackend(rendezvous); }
};

// With no peers to imitate, emulation must be exact.
struct EmulatedRank {
  static constexpr int kCount = 1;
  static auto MakeBackend(const Rendezvous& /*rendezvous*/) { return MakeEmulatedBackend(); }
};

INSTANTIATE_TYPED_TEST_SUITE_P(Gloo, BackendContract, GlooRanks);
INSTANTIATE_TYPED_TEST_SUITE_P(Emulated, BackendContract, EmulatedRank);

TEST(GlooBackend, BroadcastsASparseTensor) {
  OnEveryRank<GlooRanks>([](const Member& self) {
    const at::Tensor sparse = ToTensor({1.0 * self.rank, 0, 2.0 - self.rank}).to_sparse();
    self.Run({.kind = kBroadcast, .root = 2}, InPlace({sparse}));
    EXPECT_TRUE(Holds(sparse.to_dense(), {2, 0, 0}));
  });
}

TEST(GlooBackend, WaitFailsInOneLineWhenAPeerIsGone) {
  RunRanksAsThreads(2, [](Rendezvous& rendezvous) {
    std::unique_ptr<CommBackend> backend = MakeGlooBackend(rendezvous);
    ASSERT_TRUE(backend->CreateGroups(std::vector<Group>{{{0, 1}}}).ok());
    ASSERT_TRUE(rendezvous.Barrier("connect").ok());
    if (rendezvous.identity().rank == 1) return backend.reset();
    const Member self{.backend = backend.get(), .size = 2};
    const Status status = self.Launch({.kind = kAllReduce}, InPlace({Blank(4)}))->Wait();
    ASSERT_FALSE(status.ok());
    EXPECT_THAT(status.error().message, ::testing::Not(HasSubstr("\n")));
  });
}

// Rank 0 of a job on two machines, in a group of its own.
Status CreateGroupAcrossMachines() {
  const Rendezvous rendezvous(c10::make_intrusive<c10d::HashStore>(), {.world_size = 2}, 20s);
  rendezvous.store()->set("address/1", std::string("127.0.1.1"));
  return MakeGlooBackend(rendezvous)->CreateGroups(std::vector<Group>{{{0}}});
}

// NOLINTBEGIN(concurrency-mt-unsafe): no other thread reads the environment.
TEST(GlooBackend, TakesTheNamedInterfaceOrElseTheOneTowardsTheStore) {
  setenv("GLOO_SOCKET_IFNAME", "lo,lo", 1);
  EXPECT_EQ(ErrorOf(CreateGroupAcrossMachines()), "no error");
  setenv("GLOO_SOCKET_IFNAME", "missing0", 1);
  EXPECT_THAT(ErrorOf(CreateGroupAcrossMachines()), HasSubstr("missing0"));
  unsetenv("GLOO_SOCKET_IFNAME");
  EXPECT_EQ(ErrorOf(CreateGroupAcrossMachines()), "no error");
}
// NOLINTEND(concurrency-mt-unsafe)

class EmulatedPeers : public ::testing::Test {
 protected:
  const std::unique_ptr<CommBackend> backend_ = MakeEmulatedBackend();
  const Member self_{.backend = backend_.get(), .rank = 1, .size = 3};
};

TEST_F(EmulatedPeers, HoldTheSameDataAsTheRank) {
  const at::Tensor gathered = Blank(6);
  self_.Run({.kind = kAllGatherIntoTensor}, {{ToTensor({4, 5})}, {gathered}});
  EXPECT_TRUE(Holds(gathered, {4, 5, 4, 5, 4, 5}));

  const Tensors list = {Blank(1), Blank(1), Blank(1)};
  self_.Run({.kind = kGather, .root = 1}, {{ToTensor({4})}, list});
  for (const at::Tensor& entry : list) EXPECT_TRUE(Holds(entry, {4}));
}

TEST_F(EmulatedPeers, LeaveReducedAndBroadcastDataAsItIs) {
  const at::Tensor tensor = ToTensor({4, 5, 6});
  self_.Run({.kind = kAllReduce}, InPlace({tensor}));
  self_.Run({.kind = kBroadcast, .root = 0}, InPlace({tensor}));
  self_.Run({.kind = kSend, .peer = 0}, InPlace({tensor}));
  EXPECT_TRUE(Holds(tensor, {4, 5, 6}));

  const at::Tensor share = Blank(1);
  self_.Run({.kind = kReduceScatterTensor}, {{tensor}, {share}});
  EXPECT_TRUE(Holds(share, {5}));
}

TEST_F(EmulatedPeers, SendOnesWhereTheRankHasNothingToImitate) {
  const Tensors uneven = {Blank(1), Blank(2), Blank(3)};
  self_.Run({.kind = kAllGather}, {{ToTensor({4, 5})}, uneven});
  EXPECT_TRUE(Holds(uneven[0], {4}));
  EXPECT_TRUE(Holds(uneven[2], {4, 5, 1}));

  const Tensors received = {Blank(2), Blank(2)};
  self_.Run({.kind = kRecv, .peer = 0}, InPlace({received[0]}));
  self_.Run({.kind = kScatter, .root = 0}, {{}, {received[1]}});
  for (const at::Tensor& tensor : received) EXPECT_TRUE(Holds(tensor, {1, 1}));
}

TEST(CpuDevice, TakesEveryTensorButMetaOnes) {
  const CpuDevice device;
  EXPECT_TRUE(device.Place("cuda:3").is_cpu());
  EXPECT_TRUE(device.Place("meta").is_meta());
  EXPECT_THAT(device.Name(), ::testing::MatchesRegex("CPU, [0-9]+ threads?"));
}

// A store whose server has died.
class LostStore : public c10d::HashStore {
 public:
  bool check(const std::vector<std::string>& /*keys*/) override { throw Reset(); }
  void set(const std::string& /*key*/, const std::vector<std::uint8_t>& /*value*/) override {
    throw Reset();
  }

 private:
  static std::runtime_error Reset() { return std::runtime_error("connection reset\nframe #0"); }
};

TEST(Rendezvous, GathersEachRoundInOrderOfRank) {
  RunRanksAsThreads(3, [](Rendezvous& rendezvous) {
    const int rank = rendezvous.identity().rank;
    EXPECT_THAT(*rendezvous.AllGather("speak", std::string(rank, '.')), ElementsAre("", ".", ".."));
    EXPECT_THAT(*rendezvous.AllGather("speak", std::to_string(rank)), ElementsAre("0", "1", "2"));
    EXPECT_TRUE(rendezvous.Leave().ok());
  });
}

TEST(Rendezvous, JoinsOnLoopbackAndCarriesMoreThanOneStoreValueHolds) {
  Result<Listener> listener = ListenOnLoopback(0);
  ASSERT_TRUE(listener.ok()) << listener.error();
  const std::string large = std::string(9U << 20U, 'x') + "end";
  const auto run_rank = [&](int rank, std::optional<int> socket) {
    Result<Rendezvous> rendezvous = Rendezvous::Join({.rank = rank,
                                                      .world_size = 2,
                                                      .local_size = 2,
                                                      .store_port = listener->port,
                                                      .store_socket = socket},
                                                     20s);
    ASSERT_TRUE(rendezvous.ok()) << rendezvous.error();
    const auto gathered = rendezvous->AllGather("speak", rank == 0 ? "small" : large);
    ASSERT_TRUE(gathered.ok()) << gathered.error();
    EXPECT_TRUE(*gathered == std::vector<std::string>({"small", large}));
    EXPECT_TRUE(rendezvous->Leave().ok());
  };
  const std::jthread client(run_rank, 1, std::nullopt);
  run_rank(0, listener->socket.Release());
}

TEST(Rendezvous, RankZeroOpensItsOwnSocketIfGivenNone) {
  Result<Rendezvous> rendezvous = Rendezvous::Join({}, 20s);
  ASSERT_TRUE(rendezvous.ok()) << rendezvous.error();
  EXPECT_THAT(*rendezvous->AllGather("speak", "alone"), ElementsAre("alone"));
}

TEST(Rendezvous, NamesAPortThatIsTaken) {
  const Result<Listener> taken = ListenOnLoopback(0);
  ASSERT_TRUE(taken.ok()) << taken.error();
  const Result<Rendezvous> rendezvous = Rendezvous::Join({.store_port = taken->port}, 1s);
  ASSERT_THAT(ErrorOf(rendezvous), HasSubstr(std::to_string(taken->port)));
  EXPECT_EQ(rendezvous.error().fault, Fault::kMachine);
}

TEST(Rendezvous, ReportsASocketThatCannotServe) {
  const int not_a_socket = open("/dev/null", O_RDONLY | O_CLOEXEC);  // The store takes it over.
  EXPECT_THAT(ErrorOf(Rendezvous::Join({.store_socket = not_a_socket}, 1s)),
              HasSubstr("rank 0 cannot serve the store at 127.0.0.1"));
}

TEST(Rendezvous, TimeOutNamesTheAbsentRanks) {
  const auto store = c10::make_intrusive<c10d::HashStore>();
  EXPECT_EQ(ErrorOf(Rendezvous(store, {.rank = 0, .world_size = 3}, 20ms).Barrier("start")),
            "ranks [1, 2] did not start within 0.02 s");
  EXPECT_EQ(ErrorOf(Rendezvous(store, {.rank = 2, .world_size = 3}, 20ms).AllGather("start", "")),
            "rank 1 did not start within 0.02 s");
}

TEST(Rendezvous, SaysWhoServedALostStore) {
  const auto store = c10::make_intrusive<LostStore>();
  EXPECT_THAT(ErrorOf(Rendezvous(store, {.rank = 1, .world_size = 2}, 1s).Leave()),
              AllOf(HasSubstr("which rank 0 serves"), ::testing::EndsWith("connection reset")));
  EXPECT_THAT(
      ErrorOf(Rendezvous(store, {.launcher = "torchrun", .store_is_hosted = true}, 1s).Leave()),
      HasSubstr("which torchrun serves"));
}

// A watchdog's thread may outlive its test.
Progress& LastingProgress(NodeId node, std::string_view description, bool waits) {
  static std::array<Progress, 64> all;
  Progress& progress = all.at(node);
  progress.Enter(node, description, waits);
  return progress;
}

void ExpectNoAlarm(const Error& conclusion) { ADD_FAILURE() << conclusion; }

TEST(Watchdog, NamesASilentRank) {
  const Rendezvous rendezvous(c10::make_intrusive<c10d::HashStore>(), {.rank = 1, .world_size = 2},
                              1s);
  Watchdog watchdog(rendezvous, LastingProgress(7, "all_reduce", /*waits=*/true), ExpectNoAlarm);
  EXPECT_EQ(watchdog.Raise().message,
            "rank 0 has died or stopped; rank 1 was in all_reduce (node 7)");
}

TEST(Watchdog, EveryRankLearnsWhichOneIsLate) {
  const auto store = c10::make_intrusive<c10d::HashStore>();
  const auto alarm = std::make_shared<std::promise<std::string>>();
  const Watchdog late(Rendezvous(store, {.rank = 0, .world_size = 2}, 1s),
                      LastingProgress(8, "aten::mm", /*waits=*/false),
                      [alarm](const Error& conclusion) { alarm->set_value(conclusion.message); });
  Watchdog waiting(Rendezvous(store, {.rank = 1, .world_size = 2}, 1s),
                   LastingProgress(9, "barrier", /*waits=*/true), ExpectNoAlarm);
  EXPECT_EQ(waiting.Raise().message,
            "rank 0 is late, still in aten::mm (node 8); rank 1 was in barrier (node 9)");
  std::future<std::string> heard = alarm->get_future();
  ASSERT_EQ(heard.wait_for(10s), std::future_status::ready);
  EXPECT_THAT(heard.get(), HasSubstr("rank 0 is late"));
}

TEST(Watchdog, BlamesTheServerOfALostStore) {
  const Rendezvous rendezvous(c10::make_intrusive<LostStore>(), {.rank = 1, .world_size = 2}, 1s);
  Watchdog watchdog(rendezvous, LastingProgress(10, "barrier", /*waits=*/true), ExpectNoAlarm);
  EXPECT_EQ(watchdog.Raise().message, "rank 0, which serves the store, has died or stopped");
}

}  // namespace
}  // namespace et::contract
