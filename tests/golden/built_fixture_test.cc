// Builds fixtures/built_nccl_2r, since only a GPU could record it.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "et/testing/golden.h"
#include "et/testing/trace_builder.h"

namespace et {
namespace {

// A sharded layer's step, then a transfer and a barrier, in ProcessGroupNCCL's records.
std::string ShardedStep(int rank) {
  using enum CollectiveKind;
  constexpr std::string_view kProduct = "aten::mm(Tensor self, Tensor mat2) -> Tensor";
  TraceBuilder trace;
  const auto floats = [&](const Dims& shape) {
    return trace.Tensor(shape, DType::kFloat32, fmt::format("cuda:{}", rank));
  };
  const TestGroup world{.position = rank};
  const TestGroup shards{.name = "1", .description = "shards", .position = rank};
  trace.GroupTable({{.name = "0", .size = 2}, {.name = "1", .members = {0, 1}, .size = 2}});

  const TestTensor shard = floats({4, 8});
  const TestTensor weight = floats({8, 8});
  trace.Nccl({kAllGatherIntoTensor, {shard}, {weight}}, /*sequence=*/1, shards);
  const TestTensor input = floats({8, 8});
  const TestTensor output = floats({8, 8});
  trace.Op(kProduct, {input, weight}, {output});

  const TestTensor gradient = floats({8, 8});
  trace.Op(kProduct, {input, output}, {gradient});
  const TestTensor own_gradient = floats({4, 8});
  trace.Nccl({kReduceScatterTensor, {gradient}, {own_gradient}, {}, {}, {}, {}, /*is_async=*/true},
             /*sequence=*/2, shards);
  const TestTensor loss = floats({});
  trace.Op("aten::sum(Tensor self, *, ScalarType? dtype=None) -> Tensor", {output, Arg::None()},
           {loss});
  trace.Nccl({.inputs = {loss}, .is_async = true}, /*sequence=*/1, world);
  trace.NcclWait(/*sequence=*/2);
  trace.Op("aten::add_.Tensor(Tensor(a!) self, Tensor other, *, Scalar alpha=1) -> Tensor(a!)",
           {shard, own_gradient, -0.1}, {shard});
  trace.NcclWait(/*sequence=*/1);

  const TestTensor tokens = floats({rank == 0 ? 7 : 9, 2});
  trace.Nccl({.kind = kAllToAllSingle,
              .inputs = {floats({8, 2})},
              .outputs = {tokens},
              .in_splits = {3 + rank, 5 - rank},
              .out_splits = rank == 0 ? Dims{3, 4} : Dims{5, 4}},
             /*sequence=*/2, world);
  trace.Nccl({.kind = rank == 0 ? kSend : kRecv, .inputs = {output}, .root_or_peer = 1 - rank},
             /*sequence=*/1, world);
  trace.Nccl({.kind = kBroadcast, .inputs = {loss}, .root_or_peer = 1}, /*sequence=*/3, world);
  trace.Nccl({.kind = kBarrier, .inputs = {floats({1})}}, /*sequence=*/4, world);
  return trace.Json();
}

TEST(BuiltFixture, IsWhatThisProgramWrites) {
  for (const int rank : {0, 1}) {
    EXPECT_THAT(
        ShardedStep(rank),
        MatchesGolden(fmt::format(ET_SOURCE_DIR "/fixtures/built_nccl_2r/rank-{}.json", rank)));
  }
}

}  // namespace
}  // namespace et
