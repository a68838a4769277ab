#pragma once

// What every CommBackend must do, as a GoogleTest suite. To hold a backend to it:
//
//   struct MyRanks {
//     static constexpr int kCount = 3;  // From 1 to 3.
//     static std::unique_ptr<CommBackend> MakeBackend(const Rendezvous& rendezvous);
//     // For a backend on an accelerator, also these. With fewer devices than ranks the tests skip.
//     static c10::Device DeviceOf(int rank);
//     static int DeviceCount();
//   };
//   INSTANTIATE_TYPED_TEST_SUITE_P(Mine, BackendContract, MyRanks);  // In et::contract.
//
// Expected values follow torch.distributed's documentation and do not use comm/routing.h.

#include <array>
#include <atomic>

#include "et/testing/contract_member.h"

namespace et::contract {

// Each Check function below runs one family of collectives, with `count` elements for each member.

inline void CheckReductions(const Member& self, std::int64_t count) {
  const auto own = [&](int part) { return ToTensor(Ramp(self.rank, part, count)); };
  const Tensors tensors = {own(0), own(1), own(2), own(3)};
  self.Run({.kind = kAllReduce}, InPlace({tensors[0]}));
  self.Run({.kind = kAllReduceCoalesced}, InPlace({tensors[1], tensors[2]}));
  self.Run({.kind = kReduce, .root = self.last()}, InPlace({tensors[3]}));
  for (int part = 0; part < (self.rank == self.last() ? 4 : 3); ++part) {
    EXPECT_TRUE(Holds(tensors[part], self.SumOfRamps(part, count))) << "part " << part;
  }
}

inline void CheckAllGathers(const Member& self, std::int64_t count) {
  const Tensors own = {ToTensor(Ramp(self.rank, 0, count)), ToTensor(Ramp(self.rank, 1, count))};
  const Tensors list = self.ForEach([&](int) { return Blank(count); });
  self.Run({.kind = kAllGather}, {{own[0]}, list});
  Tensors lists(own.size() * self.size);
  std::ranges::generate(lists, [&] { return Blank(count); });
  self.Run({.kind = kAllGatherCoalesced}, {own, lists});
  for (int member = 0; member < self.size; ++member) {
    EXPECT_TRUE(Holds(list[member], Ramp(member, 0, count)));
    for (int part = 0; part < 2; ++part) {
      EXPECT_TRUE(Holds(lists[(2 * member) + part], Ramp(member, part, count)));
    }
  }

  const auto all = [&](int part) {
    return self.Joined([&](int member) { return Ramp(member, part, count); });
  };
  const at::Tensor stacked = Blank(self.size * count).view({self.size, count});
  self.Run({.kind = kAllGatherIntoTensor}, {{own[0]}, {stacked}});
  EXPECT_TRUE(Holds(stacked, all(0)));
  const Tensors flats = {Blank(self.size * count), Blank(self.size * count, at::kLong)};
  self.Run({.kind = kAllGatherIntoTensorCoalesced}, {{own[0], own[1].to(at::kLong)}, flats});
  EXPECT_TRUE(Holds(flats[0], all(0)));
  EXPECT_TRUE(Holds(flats[1], all(1)));
}

inline void CheckReduceScatters(const Member& self, std::int64_t count) {
  const auto shares = [&](int first_part) {
    return ToTensor(self.Joined([&](int to) { return Ramp(self.rank, first_part + to, count); }));
  };
  const Tensors list = self.ForEach([&](int to) { return ToTensor(Ramp(self.rank, to, count)); });
  const Tensors results = {Blank(count), Blank(count), Blank(count), Blank(count, at::kLong)};
  self.Run({.kind = kReduceScatter}, {list, {results[0]}});
  self.Run({.kind = kReduceScatterTensor}, {{shares(1)}, {results[1]}});
  self.Run({.kind = kReduceScatterTensorCoalesced},
           {{shares(2), shares(3).to(at::kLong)}, {results[2], results[3]}});
  for (int part = 0; part < 4; ++part) {
    EXPECT_TRUE(Holds(results[part], self.SumOfRamps(part + self.rank, count))) << "part " << part;
  }
  EXPECT_TRUE(Holds(list.front(), Ramp(self.rank, 0, count))) << "an input was changed";

  const Tensors beside_bools = {Blank(count, at::kBool), Blank(count)};
  self.Run({.kind = kReduceScatterTensorCoalesced},
           {{shares(0).to(at::kBool), shares(1)}, beside_bools});
  EXPECT_TRUE(Holds(beside_bools[0], Numbers(count, 1)));
  EXPECT_TRUE(Holds(beside_bools[1], self.SumOfRamps(1 + self.rank, count)));
}

inline void CheckRootedMoves(const Member& self, std::int64_t count) {
  const int root = self.last();
  const bool is_root = self.rank == root;
  const at::Tensor broadcast = ToTensor(Ramp(self.rank, 0, count));
  self.Run({.kind = kBroadcast, .root = root}, InPlace({broadcast}));
  EXPECT_TRUE(Holds(broadcast, Ramp(root, 0, count)));

  const Tensors gathered = is_root ? self.ForEach([&](int) { return Blank(count); }) : Tensors();
  self.Run({.kind = kGather, .root = root}, {{ToTensor(Ramp(self.rank, 1, count))}, gathered});
  const at::Tensor single = Blank(is_root ? self.size * count : 0);
  self.Run({.kind = kGather, .root = root}, {{ToTensor(Ramp(self.rank, 1, count))}, {single}});
  if (is_root) {
    EXPECT_TRUE(Holds(single, self.Joined([&](int member) { return Ramp(member, 1, count); })));
  }
  for (int from = 0; from < std::ssize(gathered); ++from) {
    EXPECT_TRUE(Holds(gathered[from], Ramp(from, 1, count)));
  }

  const Tensors shares = self.ForEach([&](int to) { return ToTensor(Ramp(root, to, count)); });
  const at::Tensor share = Blank(count);
  self.Run({.kind = kScatter, .root = root}, {is_root ? shares : Tensors(), {share}});
  EXPECT_TRUE(Holds(share, Ramp(root, self.rank, count)));
}

inline void CheckAllToAlls(const Member& self, std::int64_t count) {
  const auto sent = [&](int to) { return Ramp(self.rank, to, count); };
  const auto received = [&](int from) { return Ramp(from, self.rank, count); };
  const Tensors list = self.ForEach([&](int) { return Blank(count); });
  self.Run({.kind = kAllToAll}, {self.ForEach([&](int to) { return ToTensor(sent(to)); }), list});
  for (int from = 0; from < self.size; ++from) EXPECT_TRUE(Holds(list[from], received(from)));

  const std::int64_t rows = self.size * count;
  const at::Tensor single = Blank(rows);
  self.Run({.kind = kAllToAllSingle, .in_rows = rows, .out_rows = rows},
           {{ToTensor(self.Joined(sent))}, {single}});
  EXPECT_TRUE(Holds(single, self.Joined(received)));
}

inline void CheckTransfers(const Member& self, std::int64_t count) {
  for (const CollectiveKind kind : {kRecv, kRecvAnySource}) {
    const at::Tensor received = Blank(count);
    const auto send =
        self.Launch({.kind = kSend, .peer = self.next()},
                    InPlace({ToTensor(Ramp(self.rank, 0, count))}), Batch::kContinues);
    Member::Wait(
        self.Launch({.kind = kind, .peer = self.previous()}, InPlace({received}), Batch::kEnds));
    Member::Wait(send);
    EXPECT_TRUE(Holds(received, Ramp(self.previous(), 0, count)));
  }
}

inline void CheckEveryFamily(const Member& self, std::int64_t count) {
  for (const auto check : {CheckReductions, CheckAllGathers, CheckReduceScatters, CheckRootedMoves,
                           CheckAllToAlls, CheckTransfers}) {
    check(self, count);
  }
}

inline void CheckReduction(const Member& self, Reduction reduction, at::ScalarType type,
                           const std::function<double(double, double)>& combine) {
  SCOPED_TRACE(ToString(reduction));
  const auto operand = [](int member) { return Numbers{3.0 * (member + 1), 12.0 - (3 * member)}; };
  Numbers expected = self.Reduced(operand, combine);
  for (double& number : expected) number /= reduction == Reduction::kAvg ? self.size : 1;
  const at::Tensor tensor = ToTensor(operand(self.rank), type);
  self.Run({.kind = kAllReduce, .reduction = reduction}, InPlace({tensor}));
  EXPECT_TRUE(Holds(tensor, expected));

  const at::Tensor share = Blank(2, type);
  const at::Tensor shares = ToTensor(self.Joined([&](int) { return operand(self.rank); }), type);
  self.Run({.kind = kReduceScatterTensor, .reduction = reduction}, {{shares}, {share}});
  EXPECT_TRUE(Holds(share, expected));
}

template <typename Ranks>
class BackendContract : public ::testing::Test {
 protected:
  void SetUp() override {
    if constexpr (requires { Ranks::DeviceCount(); }) {
      if (Ranks::DeviceCount() < Ranks::kCount) {
        GTEST_SKIP() << "it needs " << Ranks::kCount << " devices";
      }
    }
  }
};

TYPED_TEST_SUITE_P(BackendContract);

TYPED_TEST_P(BackendContract, AllReducesAndReduces) {
  OnEveryRank<TypeParam>([](const Member& self) { CheckReductions(self, 5); });
}

TYPED_TEST_P(BackendContract, AllGathers) {
  OnEveryRank<TypeParam>([](const Member& self) { CheckAllGathers(self, 5); });
}

TYPED_TEST_P(BackendContract, ReduceScatters) {
  OnEveryRank<TypeParam>([](const Member& self) { CheckReduceScatters(self, 5); });
}

TYPED_TEST_P(BackendContract, BroadcastsGathersAndScatters) {
  OnEveryRank<TypeParam>([](const Member& self) { CheckRootedMoves(self, 5); });
}

TYPED_TEST_P(BackendContract, ExchangesAllToAll) {
  OnEveryRank<TypeParam>([](const Member& self) { CheckAllToAlls(self, 5); });
}

TYPED_TEST_P(BackendContract, SendsAndReceives) {
  OnEveryRank<TypeParam>([](const Member& self) { CheckTransfers(self, 5); });
}

TYPED_TEST_P(BackendContract, AcceptsTensorsWithNoElements) {
  OnEveryRank<TypeParam>([](const Member& self) { CheckEveryFamily(self, 0); });
}

TYPED_TEST_P(BackendContract, NumbersRanksWithinTheirSubGroup) {
  OnEveryRank<TypeParam>([](const Member& self) {
    const auto in_group = [&](int group, int position, int size) {
      CheckEveryFamily({self.backend, self.rendezvous, position, size, group}, 2);
    };
    if (self.rank == self.last()) in_group(kEndsGroup, 0, std::min(self.size, 2));
    if (self.rank == 0 && self.size > 1) in_group(kEndsGroup, 1, 2);
    if (self.rank == self.size / 2) in_group(kMiddleGroup, 0, 1);
  });
}

TYPED_TEST_P(BackendContract, BarrierHoldsEveryRankUntilTheLastComes) {
  for (const CollectiveKind kind : {kBarrier, kMonitoredBarrier}) {
    std::atomic<int> arrived = 0;
    OnEveryRank<TypeParam>([&](const Member& self) {
      if (self.rank == self.last()) std::this_thread::sleep_for(std::chrono::milliseconds(30));
      ++arrived;
      self.Run({.kind = kind}, {});
      EXPECT_EQ(arrived, self.size);
    });
  }
}

TYPED_TEST_P(BackendContract, TakesUnevenLists) {
  OnEveryRank<TypeParam>([](const Member& self) {
    const auto length = [](int member) { return (member + 2) % 3; };  // 2, 0, 1.
    const Tensors gathered = self.ForEach([&](int from) { return Blank(length(from)); });
    self.Run({.kind = kAllGather}, {{ToTensor(Ramp(self.rank, 0, length(self.rank)))}, gathered});
    for (int from = 0; from < self.size; ++from) {
      EXPECT_TRUE(Holds(gathered[from], Ramp(from, 0, length(from))));
    }

    const at::Tensor share = Blank(length(self.rank));
    self.Run(
        {.kind = kReduceScatter},
        {self.ForEach([&](int to) { return ToTensor(Ramp(self.rank, to, length(to))); }), {share}});
    EXPECT_TRUE(Holds(share, self.SumOfRamps(self.rank, length(self.rank))));
  });
}

TYPED_TEST_P(BackendContract, TakesUnevenAndZeroSplits) {
  OnEveryRank<TypeParam>([](const Member& self) {
    constexpr std::int64_t kRow = 2;
    const auto rows = [](int from, int to) { return (1 + from + (2 * to)) % 3; };
    const auto sent = [&](int to) { return Ramp(self.rank, to, kRow * rows(self.rank, to)); };
    const auto due = [&](int from) { return Ramp(from, self.rank, kRow * rows(from, self.rank)); };
    const Tensors list = self.ForEach([&](int from) { return Blank(std::ssize(due(from))); });
    self.Run({.kind = kAllToAll}, {self.ForEach([&](int to) { return ToTensor(sent(to)); }), list});
    Collective call{.kind = kAllToAllSingle};
    for (int member = 0; member < self.size; ++member) {
      EXPECT_TRUE(Holds(list[member], due(member)));
      call.in_rows += call.in_splits.emplace_back(rows(self.rank, member));
      call.out_rows += call.out_splits.emplace_back(rows(member, self.rank));
    }
    const at::Tensor single = Blank(call.out_rows * kRow).view({-1, kRow});
    self.Run(call, {{ToTensor(self.Joined(sent)).view({-1, kRow})}, {single}});
    EXPECT_TRUE(Holds(single, self.Joined(due)));
  });
}

TYPED_TEST_P(BackendContract, WritesNonContiguousBuffersAndNotTheirGaps) {
  OnEveryRank<TypeParam>([](const Member& self) {
    const at::Tensor transposed = Blank(6).view({3, 2}).t();
    transposed.copy_(ToTensor(Ramp(self.rank, 0, 6)).view({2, 3}));
    const at::Tensor columns = Blank(std::int64_t{12} * self.size).view({-1, 2});
    self.Run({.kind = kAllGatherIntoTensor}, {{transposed}, {columns.select(1, 1)}});
    EXPECT_TRUE(
        Holds(columns.select(1, 1), self.Joined([](int from) { return Ramp(from, 0, 6); })));
    EXPECT_EQ(columns.select(1, 0).count_nonzero().item<int>(), 0);

    self.Run({.kind = kAllReduce}, InPlace({transposed}));
    EXPECT_TRUE(Holds(transposed, self.SumOfRamps(0, 6)));
  });
}

TYPED_TEST_P(BackendContract, MovesAndAddsEveryNumericType) {
  OnEveryRank<TypeParam>([](const Member& self) {
    const auto small = [](int member) { return Numbers{0, 1, 1.0 * member, 2.0 - member}; };
    for (const at::ScalarType type :
         {at::kBool, at::kByte, at::kChar, at::kShort, at::kInt, at::kLong, at::kUInt16,
          at::kUInt64, at::kFloat8_e4m3fn, at::kFloat8_e5m2, at::kHalf, at::kBFloat16, at::kDouble,
          at::kComplexFloat, at::kComplexDouble}) {
      const at::Tensor own = ToTensor(small(self.rank), type);
      const at::Tensor gathered = Blank(own.numel() * self.size, type);
      self.Run({.kind = kAllGatherIntoTensor}, {{own}, {gathered}});
      EXPECT_TRUE(Holds(gathered, self.Joined(small)));
      self.Run({.kind = kAllReduce}, InPlace({own}));
      EXPECT_TRUE(Holds(own, self.Reduced(small)));
    }
  });
}

TYPED_TEST_P(BackendContract, AppliesEachReduction) {
  OnEveryRank<TypeParam>([](const Member& self) {
    for (const at::ScalarType type : {at::kFloat, at::kLong, at::kShort}) {
      CheckReduction(self, Reduction::kSum, type, std::plus());
      CheckReduction(self, Reduction::kAvg, type, std::plus());
      CheckReduction(self, Reduction::kProduct, type, std::multiplies());
      CheckReduction(self, Reduction::kMin, type, std::ranges::min);
      CheckReduction(self, Reduction::kMax, type, std::ranges::max);
      if (type == at::kFloat) continue;
      CheckReduction(self, Reduction::kBitAnd, type, std::bit_and<unsigned>());
      CheckReduction(self, Reduction::kBitOr, type, std::bit_or<unsigned>());
      CheckReduction(self, Reduction::kBitXor, type, std::bit_xor<unsigned>());
    }
  });
}

TYPED_TEST_P(BackendContract, AddsSparseTensors) {
  OnEveryRank<TypeParam>([](const Member& self) {
    const auto dense = [](int member) {
      Numbers numbers = {0, 0, 0, 0, 7};
      numbers[member] = member + 1;
      return numbers;
    };
    const at::Tensor sparse = ToTensor(dense(self.rank)).to_sparse();
    self.Run({.kind = kAllReduce}, InPlace({sparse}));
    EXPECT_TRUE(Holds(sparse.to_dense(), self.Reduced(dense)));
  });
}

TYPED_TEST_P(BackendContract, SendsToItselfInEitherOrder) {
  OnEveryRank<TypeParam>([](const Member& self) {
    const Tensors received = {Blank(3), Blank(3)};
    const Collective send{.kind = kSend, .peer = self.rank};
    const Collective receive{.kind = kRecv, .peer = self.rank};
    for (const auto& work : {self.Launch(receive, InPlace({received[0]})),
                             self.Launch(send, InPlace({ToTensor(Ramp(self.rank, 0, 3))})),
                             self.Launch(send, InPlace({ToTensor(Ramp(self.rank, 1, 3))})),
                             self.Launch(receive, InPlace({received[1]}))}) {
      Member::Wait(work);
    }
    EXPECT_TRUE(Holds(received[0], Ramp(self.rank, 0, 3)));
    EXPECT_TRUE(Holds(received[1], Ramp(self.rank, 1, 3)));
  });
}

TYPED_TEST_P(BackendContract, RefusesASendToItselfOfAnotherSize) {
  OnEveryRank<TypeParam>([](const Member& self) {
    const auto send = self.Launch({.kind = kSend, .peer = self.rank}, InPlace({Blank(1)}));
    EXPECT_THROW(self.Run({.kind = kRecv, .peer = self.rank}, InPlace({Blank(2)})),
                 std::runtime_error);
  });
}

TYPED_TEST_P(BackendContract, PairsTransfersByTag) {
  OnEveryRank<TypeParam>([](const Member& self) {
    std::vector<std::unique_ptr<Work>> sends;
    for (const int tag : {1, 2}) {
      sends.push_back(self.Launch({.kind = kSend, .peer = self.next(), .tag = tag},
                                  InPlace({ToTensor(Ramp(self.rank, tag, 3))})));
    }
    for (const int tag : {2, 1}) {
      const at::Tensor received = Blank(3);
      self.Run({.kind = kRecv, .peer = self.previous(), .tag = tag}, InPlace({received}));
      EXPECT_TRUE(Holds(received, Ramp(self.previous(), tag, 3)));
    }
    std::ranges::for_each(sends, Member::Wait);
  });
}

// The other ranks launch nothing until rank 0 has launched everything.
TYPED_TEST_P(BackendContract, LaunchWaitsForNoOtherRank) {
  OnEveryRank<TypeParam>([](const Member& self) {
    const auto meet = [&] { EXPECT_TRUE(self.rendezvous->Barrier("return from Launch").ok()); };
    const Tensors own = self.ForEach([&](int to) { return ToTensor(Ramp(self.rank, to, 2)); });
    const Tensors exchanged = self.ForEach([](int) { return Blank(2); });
    const at::Tensor sum = ToTensor(Ramp(self.rank, 0, 2));
    const at::Tensor share = Blank(2);
    const at::Tensor shares = ToTensor(self.Joined([&](int to) { return Ramp(self.rank, to, 2); }));
    const auto launch_all = [&] {
      return std::array{self.Launch({.kind = kAllReduce}, InPlace({sum})),
                        self.Launch({.kind = kAllToAll}, {own, exchanged}),
                        self.Launch({.kind = kReduceScatter}, {own, {share}}),
                        self.Launch({.kind = kReduceScatterTensor}, {{shares}, {Blank(2)}}),
                        self.Launch({.kind = kBarrier}, {})};
    };
    // A backend may connect the members at the first call of each kind.
    std::ranges::for_each(launch_all(), Member::Wait);
    sum.copy_(ToTensor(Ramp(self.rank, 0, 2)));
    share.zero_();
    exchanged.back().zero_();
    if (self.rank != 0) meet();
    const auto works = launch_all();
    if (self.rank == 0) meet();
    std::for_each(std::rbegin(works), std::rend(works), Member::Wait);
    EXPECT_TRUE(Holds(sum, self.SumOfRamps(0, 2)));
    EXPECT_TRUE(Holds(share, self.SumOfRamps(self.rank, 2)));
    EXPECT_TRUE(Holds(exchanged.back(), Ramp(self.last(), self.rank, 2)));
  });
}

REGISTER_TYPED_TEST_SUITE_P(BackendContract, AllReducesAndReduces, AllGathers, ReduceScatters,
                            BroadcastsGathersAndScatters, ExchangesAllToAll, SendsAndReceives,
                            AcceptsTensorsWithNoElements, NumbersRanksWithinTheirSubGroup,
                            BarrierHoldsEveryRankUntilTheLastComes, TakesUnevenLists,
                            TakesUnevenAndZeroSplits, WritesNonContiguousBuffersAndNotTheirGaps,
                            MovesAndAddsEveryNumericType, AppliesEachReduction, AddsSparseTensors,
                            SendsToItselfInEitherOrder, RefusesASendToItselfOfAnotherSize,
                            PairsTransfersByTag, LaunchWaitsForNoOtherRank);

}  // namespace et::contract
