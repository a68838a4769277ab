// What needs a real device. This program reads no file, so that it can be carried to one.

#include "et/backend/platform.h"
#include "et/builder/build_program.h"
#include "et/replay/executor.h"
#include "et/replay/operators.h"
#include "et/testing/backend_contract.h"
#include "et/testing/matchers.h"
#include "et/testing/trace_builder.h"

namespace et::contract {
namespace {

template <int Count>
struct NcclRanks {
  static constexpr int kCount = Count;
  static int DeviceCount() { return *CountGpus(); }
  static c10::Device DeviceOf(int rank) {
    return {c10::kCUDA, static_cast<c10::DeviceIndex>(rank)};
  }
  static auto MakeBackend(const Rendezvous& rendezvous) {
    return OpenPlatform({DeviceRequest::Kind::kGpu}, rendezvous.identity().rank)
        ->MakeBackend(rendezvous);
  }
};

using NcclJobs = ::testing::Types<NcclRanks<1>, NcclRanks<2>, NcclRanks<3>>;
INSTANTIATE_TYPED_TEST_SUITE_P(Nccl, BackendContract, NcclJobs);

class OnGpu : public ::testing::Test {
 protected:
  void SetUp() override {
    if (*CountGpus() == 0) GTEST_SKIP() << "there is no CUDA device";
    platform_ = *OpenPlatform({DeviceRequest::Kind::kGpu}, 0);
  }

  // The milliseconds of the second pass, or -1 if a pass failed.
  double Replay() {
    TorchCatalog catalog(*platform_.device);
    const Plan plan = *BuildPlan(BuildProgram({builder_.Build()}), {}, catalog);
    Progress progress;
    Executor executor(plan, {*platform_.device, progress});
    bool has_run = true;
    for (int pass = 0; pass < 2 && has_run; ++pass) {
      executor.Prepare();
      has_run = executor.RunPass();
    }
    findings_ = executor.Summarize().findings;
    return has_run ? executor.times().Milliseconds() : -1;
  }

  Platform platform_;
  TraceBuilder builder_;
  Findings findings_;
};

TEST_F(OnGpu, ACpuTraceRunsThereAndIsTimedByEvents) {
  const TestTensor matrix = builder_.Tensor({2048, 2048});
  builder_.Op("aten::mm(Tensor self, Tensor mat2) -> Tensor", {matrix, matrix},
              {builder_.Tensor(matrix.shape)});
  EXPECT_GT(Replay(), 0);
  EXPECT_THAT(findings_, ::testing::IsEmpty());
  EXPECT_GE(platform_.device->OwnMemory().value_or(DeviceMemory()).peak, 2 * 4 * matrix.numel);
}

TEST_F(OnGpu, TheCpusAttentionRunsWithABroadcastMaskAndSharedHeads) {
  const TestTensor key = builder_.Tensor({2, 2, 6, 8});
  builder_.Op(
      "aten::_scaled_dot_product_flash_attention_for_cpu(Tensor query, Tensor key, Tensor value, "
      "float dropout_p, bool is_causal, Tensor? attn_mask) -> (Tensor, Tensor)",
      {builder_.Tensor({2, 4, 5, 8}), key, key, 0.0, false, builder_.Tensor({2, 1, 5, 6})},
      {builder_.Tensor({2, 4, 5, 8}), builder_.Tensor({2, 4, 5})});
  EXPECT_GT(Replay(), 0);
  EXPECT_THAT(findings_, ::testing::IsEmpty());
}

TEST_F(OnGpu, RunningOutOfMemoryNamesTheNode) {
  const TestTensor vector = builder_.Tensor({1 << 20});
  const NodeId node = builder_.Op("aten::outer(Tensor self, Tensor vec2) -> Tensor",
                                  {vector, vector}, {builder_.Tensor({1 << 20, 1 << 20})});
  EXPECT_EQ(Replay(), -1);
  EXPECT_TRUE(findings_.Has(Rule::kTooLittleMemory));
  EXPECT_THAT(findings_, ::testing::Contains(IsAt(std::nullopt, node)));
}

}  // namespace
}  // namespace et::contract
