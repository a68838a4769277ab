#include "et/replay/frame.h"
#include "et/testing/matchers.h"
#include "unit/replay/allocation_counter.h"
#include "unit/replay/replaying.h"

namespace et {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class IoTensorsOfACall : public Replaying {
 protected:
  IoTensorsOfACall() {
    const TestTensor input = builder_.View(Full({10}, 3), {4}, 2);
    builder_.Gloo({CollectiveKind::kAllGatherIntoTensor, {input}, {Full({2, 4}, 0)}});
  }

  // Runs the operators before the call.
  void Compute(Frame& frame, Verifier& verifier) {
    Findings findings;
    for (const Step& step : std::span(plan_.steps).first(2)) {
      OperatorStep(step, plan_.NodeOf(step), *BindOperator(plan_.NodeOf(step), device_))
          .Run(frame, true, findings);
      verifier.AfterOperator(step, frame);
    }
  }
};

TEST_F(IoTensorsOfACall, AreFreshAndFlatInCommMode) {
  MakePlan({Mode::kComm});
  const AllocationCounter allocations;
  Frame frame(plan_, device_, 0);
  EXPECT_EQ(allocations.count(), 0);
  const IoTensors tensors = GenerateIoTensors(FirstCollective(), frame);
  EXPECT_GE(allocations.live_bytes(), (4 + 8) * 4);
  EXPECT_EQ(tensors.inputs.at(0).storage().nbytes(), 4 * 4);
  EXPECT_EQ(tensors.outputs.at(0).storage().nbytes(), 8 * 4);
  EXPECT_THAT(tensors.inputs.at(0).sizes(), ElementsAre(4));
  EXPECT_THAT(tensors.outputs.at(0).sizes(), ElementsAre(8));
}

TEST_F(IoTensorsOfACall, AreTheStoragesOfComputeInFullMode) {
  MakePlan();
  Frame frame(plan_, device_, 0);
  RankResult result;
  Verifier verifier(plan_, result);
  Compute(frame, verifier);
  const AllocationCounter allocations;
  const IoTensors tensors = GenerateIoTensors(FirstCollective(), frame);
  EXPECT_EQ(allocations.count(), 0);
  EXPECT_EQ(tensors.inputs.at(0).data_ptr(), frame[plan_.steps[0].outputs[0]][2].data_ptr());
  EXPECT_TRUE(tensors.outputs.at(0).is_same(frame[plan_.steps[1].outputs[0]]));

  verifier.BeforeLaunch(FirstCollective(), comms_.calls[0], tensors);
  EXPECT_THAT(result.findings, IsEmpty());
  verifier.BeforeLaunch(FirstCollective(), comms_.calls[0],
                        {{tensors.inputs[0].clone()}, tensors.outputs});
  EXPECT_THAT(result.findings,
              ElementsAre(IsFinding("REPLAY-011", HasSubstr("not the one compute wrote"))));
}

}  // namespace
}  // namespace et
