#pragma once

#include "et/builder/build_program.h"
#include "et/replay/executor.h"
#include "et/replay/prep_comms.h"
#include "et/testing/mock_comm_backend.h"
#include "et/testing/trace_builder.h"

namespace et {

inline constexpr std::string_view kNeg = "aten::neg(Tensor self) -> Tensor";

inline std::vector<double> Elements(const at::Tensor& tensor) {
  const at::Tensor flat = tensor.to(at::kDouble).contiguous();
  const std::span<const double> numbers(flat.const_data_ptr<double>(), flat.numel());
  return {numbers.begin(), numbers.end()};
}

// Rank 0 of a job whose two ranks recorded the same. A test sees a tensor by all-reducing it.
class Replaying : public ::testing::Test {
 protected:
  Replaying() {
    builder_.GroupTable({{.name = "0", .size = 2}});
    ON_CALL(backend_, Wait).WillByDefault([this](const PreparedComm&, const IoTensors& tensors) {
      seen_.push_back(Elements(tensors.inputs.at(0)));
      return Ok();
    });
  }

  TestTensor Full(const Dims& shape, const Arg& value, DType dtype = DType::kFloat32) {
    TestTensor result = builder_.Tensor(shape, dtype);
    builder_.Op("aten::full(SymInt[] size, Scalar fill_value, *, ScalarType? dtype) -> Tensor",
                {Arg::Ints(shape), value, Arg()}, {result});
    return result;
  }

  TestTensor Neg(const TestTensor& input) {
    TestTensor result = builder_.Tensor(input.shape, ParseDType(input.type_name), input.device);
    last_neg_ = builder_.Op(kNeg, {input}, {result});
    return result;
  }

  NodeId AllReduce(const TestTensor& tensor, bool is_async = false) {
    return builder_.Gloo({.inputs = {tensor}, .is_async = is_async});
  }

  void MakePlan(const PlanOptions& options = {}) {
    executor_.reset();
    TorchCatalog catalog(device_);
    plan_ = *BuildPlan(BuildProgram({builder_.Build()}), options, catalog);
    std::vector<CallLog> ranks(2, plan_.comms.Pack());
    ranks[1].rank = 1;
    match_ = MatchJob(ranks);
    comms_ = PrepComms(plan_.comms.collectives, match_, 0);
  }

  void Start(std::uint64_t seed = 0, bool verifies = true) {
    executor_ = std::make_unique<Executor>(
        plan_, ExecutionContext{device_, progress_, &backend_, comms_.calls, seed, verifies});
  }

  bool RunPass() {
    executor_->Prepare();
    return executor_->RunPass();
  }

  // Runs two passes, since only the first decides what to repair and the second repeats it.
  RankResult Replay(const PlanOptions& options = {}) {
    MakePlan(options);
    Start();
    EXPECT_TRUE(RunPass() && RunPass());
    return executor_->Summarize();
  }

  const Step& FirstCollective() const {
    return *std::ranges::find(plan_.steps, Step::Kind::kCollective, &Step::kind);
  }

  TraceBuilder builder_;
  NodeId last_neg_ = 0;
  CpuDevice device_;
  Progress progress_;
  ::testing::NiceMock<MockCommBackend> backend_;
  std::vector<std::vector<double>> seen_;  // The first input of each call, when it is waited for.
  Plan plan_;
  JobMatch match_;
  PreparedComms comms_;
  std::unique_ptr<Executor> executor_;
};

}  // namespace et
