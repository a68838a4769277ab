// A backend written for version 1. It reads all that a call states, and leaves the work to Gloo.

#include "et/backend/comm_backend.h"
#include "et/backend/gloo_backend.h"
#include "et/backend/rendezvous.h"
#include "et/testing/backend_contract.h"
#include "et/testing/faulty_backend.h"
#include "et/testing/mock_comm_backend.h"

namespace {

class ForwardedWork : public et::Work {
 public:
  explicit ForwardedWork(std::unique_ptr<et::Work> work) : work_(std::move(work)) {}

  et::Status Wait() override { return work_->Wait(); }
  et::Receipt TakeReceipt() override {
    const et::Receipt receipt = work_->TakeReceipt();
    if (!receipt) return nullptr;
    return [receipt]() -> et::Result<et::WorkTime> {
      const et::Result<et::WorkTime> time = receipt();
      if (!time.ok()) return et::TraceError(time.error().message);
      return et::WorkTime{.queued_us = time->queued_us, .running_us = time->running_us};
    };
  }

 private:
  std::unique_ptr<et::Work> work_;
};

et::PreparedComm Copied(const et::PreparedComm& call) {
  const et::Collective& asked = call.collective;
  const et::Seat seat{.position = call.seat.position, .group_size = call.seat.group_size};
  return {.collective = {.node = asked.node,
                         .kind = asked.kind,
                         .dtype = asked.dtype,
                         .mixed_dtypes = asked.mixed_dtypes,
                         .in_numel = asked.in_numel,
                         .out_numel = asked.out_numel,
                         .in_splits = asked.in_splits,
                         .out_splits = asked.out_splits,
                         .in_rows = asked.in_rows,
                         .out_rows = asked.out_rows,
                         .root = asked.root,
                         .peer = asked.peer,
                         .tag = asked.tag,
                         .reduction = asked.reduction,
                         .group = asked.group,
                         .is_from_nccl = asked.is_from_nccl,
                         .waited_after = asked.waited_after,
                         .batch = asked.batch},
          .group = call.group,
          .seat = seat,
          .reduction = call.reduction,
          .send_counts = call.send_counts,
          .receive_counts = call.receive_counts,
          .description = call.description,
          .batch = call.batch,
          .must_overtake = call.must_overtake};
}

class V1Backend : public et::CommBackend {
 public:
  explicit V1Backend(const et::Rendezvous& rendezvous)
      : world_size_(rendezvous.identity().world_size), gloo_(et::MakeGlooBackend(rendezvous)) {
    EXPECT_LT(rendezvous.identity().rank, world_size_);
    EXPECT_GT(rendezvous.timeout().count(), 0);
    EXPECT_TRUE(rendezvous.store());
  }

  std::string Name() const override { return "version 1"; }
  et::Status CreateGroups(std::span<const et::Group> groups) override {
    for (const et::Group& group : groups) {
      EXPECT_LE(std::ssize(group.members), world_size_) << group.name;
    }
    return gloo_->CreateGroups(groups);
  }
  et::Result<std::unique_ptr<et::Work>> Launch(const et::PreparedComm& call,
                                               const et::IoTensors& tensors) override {
    auto work = gloo_->Launch(Copied(call), {.inputs = tensors.inputs, .outputs = tensors.outputs});
    if (!work.ok()) return work.error();
    return std::unique_ptr<et::Work>(std::make_unique<ForwardedWork>(*std::move(work)));
  }

 private:
  int world_size_;
  std::unique_ptr<et::CommBackend> gloo_;
};

struct V1Ranks {
  static constexpr int kCount = 2;
  static auto MakeBackend(const et::Rendezvous& rendezvous) {
    return std::make_unique<V1Backend>(rendezvous);
  }
};

TEST(WrittenForV1, AsksWhatACallIs) {
  const et::Collective call{.kind = et::CollectiveKind::kReduce,
                            .dtype = et::DType::kFloat32,
                            .in_numel = {4},
                            .out_numel = {4},
                            .root = 1};
  EXPECT_EQ(et::ToString(call.kind), "reduce");
  EXPECT_EQ(et::ToString(et::Reduction::kAvg), "avg");
  EXPECT_TRUE(et::Reduces(call.kind) && et::IsRooted(call.kind) && et::IsInPlace(call.kind));
  EXPECT_FALSE(et::IsTransfer(call.kind) || et::IsBarrier(call.kind) || et::IsAllToAll(call.kind));
  EXPECT_EQ(call.Bytes(), 16);
  EXPECT_EQ(et::InputsSentTo(call, {0, 2}, 1).size(), 1);
  EXPECT_EQ(et::OutputsReceivedFrom(call, {0, 2}, 1).size(), 0);
}

TEST(WrittenForV1, WrapsAMockInAFaultyBackend) {
  auto mock = std::make_unique<et::MockCommBackend>();
  EXPECT_CALL(*mock, Launch(et::IsCallOf(7), testing::_));
  EXPECT_CALL(*mock, Wait(et::IsCallOf(7), testing::_));
  et::FaultyBackend faulty(std::move(mock), et::BackendFault::kDelay,
                           [](const et::PreparedComm& call) { return call.seat.position == 0; });
  const auto work = faulty.Launch({.collective = {.node = 7}, .batch = et::Batch::kAlone}, {});
  ASSERT_TRUE(work.ok());
  EXPECT_TRUE((*work)->Wait().ok());
}

}  // namespace

namespace et::contract {

INSTANTIATE_TYPED_TEST_SUITE_P(WrittenForV1, BackendContract, V1Ranks);

}  // namespace et::contract
