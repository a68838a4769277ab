// The records of PyTorch's nccl2 backend, in the form that version 2.16 writes.

#include <gmock/gmock.h>

#include "et/base/numbers.h"
#include "et/builder/build_program.h"
#include "et/calls/read_calls.h"
#include "et/testing/matchers.h"
#include "et/testing/trace_builder.h"

namespace et {
namespace {

using enum CollectiveKind;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

// Member 1 of the two in group "7".
class Nccl2Records : public ::testing::Test {
 protected:
  using Tensors = std::vector<TestTensor>;

  void Launch(const std::string& name, const Tensors& in, const Tensors& out, int rank = 1) {
    const auto sizes = [](const Tensors& tensors) {
      Dims counts;
      for (const TestTensor& tensor : tensors) counts.push_back(Product(tensor.shape));
      return Arg::Ints(counts);
    };
    b_.BeginLabel("record_param_comms",
                  {Arg::Tensors(in), Arg::Tuple({5, false}), Arg::Tuple({"7", ""}), rank, name,
                   sizes(in), sizes(out), -1, -1, 2},
                  0);
    b_.End({Arg::Tensors(out)});
  }

  void Issue(const TestCall& call, const std::string& name, const Tensors& in, const Tensors& out,
             int rank = 1) {
    b_.BeginC10d(call);
    Launch(name, in, out, rank);
    b_.EndC10d();
  }

  void Unrecorded(const TestCall& call) {
    b_.BeginC10d(call);
    b_.EndC10d();
  }

  std::vector<std::string> Calls() {
    trace_ = b_.Build();
    log_ = BuildProgram({trace_})->comms;
    std::vector<std::string> texts;
    for (const RecordedCall& call : log_.calls) {
      EXPECT_EQ(call.collective.group.name, "7");
      EXPECT_TRUE(call.collective.is_from_nccl);
      texts.push_back(ToText(call.collective));
    }
    return texts;
  }

  TraceBuilder b_;
  const TestTensor x_ = b_.Tensor({4});
  const TestTensor y_ = b_.Tensor({4});
  const TestTensor whole_ = b_.Tensor({8});
  Trace trace_;
  RecordedComms log_;
};

TEST_F(Nccl2Records, GiveTheGroupOfWhatTheOperatorDescribes) {
  Issue({kAllGather, {x_}, {x_, y_}}, "all_gather", {x_, y_}, {x_});
  Issue({kAllGatherIntoTensor, {x_}, {whole_}}, "allGatherSingleImpl", {x_}, {whole_});
  Issue({.kind = kAllToAllSingle,
         .inputs = {x_},
         .outputs = {whole_},
         .in_splits = {1, 3},
         .out_splits = {5, 3}},
        "all_to_all_v_single", {x_}, {whole_});
  Issue({kBarrier}, "barrier", {}, {});
  EXPECT_THAT(Calls(), ElementsAre("all_gather of float32[4] into [4, 4]",
                                   "all_gather_into_tensor of float32[4] into [8]",
                                   "all_to_all_single of float32[4] into [8]", "barrier"));
  EXPECT_THAT(log_.calls[2].collective.in_splits, ElementsAre(1, 3));
  EXPECT_EQ(log_.calls[1].collective.group.own_position, 1);
  EXPECT_THAT(log_.findings, IsEmpty());
}

TEST_F(Nccl2Records, AreSeveralForOneCoalescedCallWithOneWait) {
  b_.BeginC10d({kAllReduceCoalesced, {x_, whole_}});
  Launch("all_reduce", {x_}, {x_});
  Launch("all_reduce", {whole_}, {whole_});
  b_.EndC10d();
  Issue({kSend, {y_}, {}, 0}, "send", {y_}, {y_}, 0);
  Launch("wait", {}, {});
  EXPECT_THAT(Calls(),
              ElementsAre("all_reduce_coalesced of float32[4, 8]", "send of float32[4] to 0"));
  ASSERT_EQ(log_.waits.size(), 1U);
  EXPECT_THAT(log_.waits[0].calls, ElementsAre(0)) << "a transfer only repeats that number";
  EXPECT_THAT(log_.findings, IsEmpty());
}

TEST_F(Nccl2Records, ListTheSlicesOfAGatherIntoOneTensor) {
  b_.BeginOp(
      "c10d::gather_into_tensor_(Tensor output_tensor, Tensor input_tensor, Any process_group, int "
      "root_rank) -> Tensor",
      {whole_, x_, Arg::Opaque("Object"), 1});
  Launch("gather", {x_}, {b_.View(whole_, {4}, 0), b_.View(whole_, {4}, 4)});
  b_.End({whole_});
  EXPECT_THAT(Calls(), ElementsAre("gather of float32[4] into [8] with root 1"));
  EXPECT_THAT(log_.findings, IsEmpty());
}

TEST_F(Nccl2Records, ListACoalescedGathersOutputsByInput) {
  b_.BeginC10d({kAllGatherCoalesced, {x_, whole_}, {x_, y_, whole_, whole_}});
  Launch("all_gather", {x_, y_}, {x_});
  Launch("all_gather", {whole_, whole_}, {whole_});
  b_.EndC10d();
  EXPECT_THAT(Calls(), ElementsAre("all_gather_coalesced of float32[4, 8] into [4, 8, 4, 8]"));
  EXPECT_THAT(log_.findings, IsEmpty());
}

TEST_F(Nccl2Records, OfABatchFollowItsTransfers) {
  Issue({kSend, {y_}, {}, 0}, "send", {y_}, {y_}, 0);
  Unrecorded({kSend, {x_}, {}, 0});
  Unrecorded({kRecv, {whole_}, {}, 0});
  Launch("batch_op_issue", {x_}, {whole_});
  EXPECT_THAT(Calls(), ElementsAre("send of float32[4] to 0", "send of float32[4] to 0",
                                   "recv of float32[8] from 0"));
  EXPECT_NE(log_.calls[0].transfer_number, log_.calls[1].transfer_number);
  EXPECT_EQ(log_.calls[1].transfer_number, log_.calls[2].transfer_number);
  EXPECT_THAT(log_.findings, IsEmpty());
}

TEST_F(Nccl2Records, MustAgreeWithTheOperatorsSizes) {
  Issue({kAllReduceCoalesced, {x_, y_}}, "all_reduce", {x_}, {x_});
  Calls();
  EXPECT_THAT(
      log_.findings,
      ElementsAre(IsFinding("COMM-007", HasSubstr("64 bytes, but the records inside it have 32"))));
}

TEST_F(Nccl2Records, MustAgreeWithTheOperatorsRoot) {
  Issue({kBroadcast, {x_}, {}, 0}, "broadcast", {x_}, {x_}, 1);
  Calls();
  EXPECT_THAT(log_.findings, ElementsAre(IsFinding("COMM-007", HasSubstr("with root 1, but"))));
}

TEST_F(Nccl2Records, OfABatchMustHaveAllItsTransfers) {
  Unrecorded({kSend, {x_}, {}, 0});
  Launch("batch_op_issue", {x_}, {whole_});
  Calls();
  EXPECT_THAT(log_.findings, ElementsAre(IsFinding("COMM-007", HasSubstr("receives [8], but"))));
}

}  // namespace
}  // namespace et
