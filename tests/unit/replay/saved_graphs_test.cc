#include <fmt/format.h>
#include <fmt/ranges.h>

#include "added_code.h"
#include "et/base/files.h"

namespace et {
namespace {

class SavedGraphs : public AddedCodeTest {
 protected:
  using Texts = std::vector<std::string>;

  static std::string Unary(const std::string& name, int input, int output,
                           const std::string& more = "", const std::string& values = "") {
    return fmt::format(
        R"({{"schema":"{}(Tensor self{}) -> Tensor","inputs":[{{"tensor":{}}}{}],"outputs":[{{"tensor":{}}}]}})",
        name, more, input, values, output);
  }

  // Saves a graph for the first label in the trace. All tensors are float32[4], and the first is
  // the input.
  static std::string Graph(const Texts& nodes, const std::string& outputs = "1",
                           const std::string& tensor = R"({"dtype":"float32","shape":[4]})") {
    return fmt::format(R"({{"region":1,"graph":0}}
        {{"graph":0,"inputs":[0],"outputs":[{}],"tensors":[{}],"nodes":[{}]}})",
                       outputs, fmt::join(Texts(8, tensor), ","), fmt::join(nodes, ","));
  }

  void BeginCall() { trace_.BeginLabel("## et_replay graph ##", {x_}); }
  void EndCall(const Args& results) {
    trace_.Label("## et_replay results ##", results);
    trace_.End();
  }
  void Negate(const TestTensor& input) {
    trace_.Op("aten::neg(Tensor self) -> Tensor", {input}, {trace_.Tensor({4})});
  }
  void Call() {
    BeginCall();
    Negate(x_);
    EndCall({y_});
    Negate(y_);
  }

  const TestTensor x_ = trace_.Tensor({4});
  const TestTensor y_ = trace_.Tensor({4});
};

TEST_F(SavedGraphs, TakeThePlaceOfWhatRanInside) {
  Call();
  EXPECT_EQ(Steps(Graph({Unary("aten::sin", 0, 2), Unary("aten::cos", 2, 1)})),
            "compiled_graph neg");
  EXPECT_TRUE(IsComputed(1));
  EXPECT_THAT(MessagesOfARun(), testing::ElementsAre(testing::HasSubstr("ran unfused")));
}

TEST_F(SavedGraphs, AResultAtTheAddressOfAFreedInputIsNewMemory) {
  BeginCall();
  EndCall({x_});
  Negate(x_);
  EXPECT_EQ(Steps(Graph({Unary("aten::sin", 0, 1)})), "compiled_graph neg");
  EXPECT_FALSE(IsComputed(0));
  EXPECT_TRUE(IsComputed(1));
}

TEST_F(SavedGraphs, AreCutAtTheirCollectives) {
  trace_.GroupTable({{.name = "0", .size = 1}});
  BeginCall();
  trace_.BeginOp(
      "_c10d_functional::all_reduce_(Tensor(a!) input, str reduce_op, str group_name) -> "
      "Tensor(a!)",
      {x_, "sum", "0"});
  trace_.Gloo({.inputs = {x_}, .is_async = true});
  trace_.End({x_});
  trace_.Op("_c10d_functional::wait_tensor(Tensor tensor) -> Tensor", {x_}, {x_});
  EndCall({y_});
  std::string records =
      Graph({Unary("aten::sin", 0, 2),
             Unary("_c10d_functional::all_reduce", 2, 3, ", str reduce_op, str group_name",
                   R"(,"sum","0")"),
             Unary("aten::cos", 0, 4), Unary("_c10d_functional::wait_tensor", 3, 5),
             Unary("aten::mul.Tensor", 5, 1, ", Tensor other", R"(,{"tensor":4})")});
  records.replace(records.find('1'), 1, "2");
  EXPECT_EQ(Steps(records), "compiled_graph allreduce_ compiled_graph wait compiled_graph");
  EXPECT_TRUE(IsComputed(1));
  EXPECT_FALSE(IsComputed(2));  // Though Inductor sent from the input's address.
  EXPECT_EQ(plan_.StorageOf(plan_.steps[4].inputs[0]), plan_.StorageOf(plan_.steps[1].inputs[0]));
}

TEST_F(SavedGraphs, ThatDoNotFitAreStoodInWithTheReason) {
  Call();
  const std::vector<std::pair<std::string, std::string>> cases = {
      {Graph({Unary("aten::sin", 0, 9)}), "a tensor is not listed"},
      {Graph({Unary("aten::sin", 2, 1), Unary("aten::sin", 0, 2)}), "made after its first use"},
      {Graph({Unary("aten::sin", 0, 1, ", int more")}), "does not fit its schema"},
      {Graph({}, "1", R"({"dtype":"float32","shape":[-4]})"), "negative"},
      {Graph({}, "1", R"({"dtype":"float32","shape":[4611686018427387904]})"), "--max-tensor-size"},
      {Graph({}, "1", R"({"dtype":"float","shape":[4]})"), "a dtype is unknown"},
      {Graph({}, "1", R"({"shape":[4]})"), "damaged"},
      {Graph({}, "0", R"({"dtype":"float32","shape":[5]})"), "other inputs or outputs"},
      {Graph({}), "nothing makes its outputs"},
      {Graph({Unary("_c10d_functional::all_reduce", 0, 1, ", str group_name", R"(,"0")")}),
       "other collectives"},
      {Graph({Unary("aten::_print", 0, 1)}), "aten::_print, and it touches files"},
      {Graph({Unary("acme::fused", 0, 1)}), "its library is not loaded"},
      {"{\"region\":1,\"graph\":0}\n{\"graph\":0,\"unsaved\":\"why\"}", "could not be saved: why"},
      {"", "fused kernels leave no node"}};
  for (const auto& [records, reason] : cases) {
    Steps(records);
    EXPECT_THAT(Reasons(), testing::ElementsAre(testing::HasSubstr(reason)));
  }
}

TEST_F(SavedGraphs, WithAStrangeTextAreNotCompiled) {
  Call();
  Steps(Graph({R"({"schema":"aten::einsum(str equation, Tensor[] tensors) -> Tensor",)"
               R"("inputs":["i->i",[{"tensor":0}]],"outputs":[{"tensor":1}]})"}));
  EXPECT_THAT(MessagesOfARun(),
              testing::ElementsAre(testing::HasSubstr("must not reach generated code")));
}

TEST_F(SavedGraphs, RunInductorsOwnOperatorsWithoutPython) {
  Call();
  Steps(Graph(
      {R"({"schema":"prims::inductor_random(SymInt[] size, Tensor seed, str mode) -> Tensor",)"
       R"("inputs":[[4],{"tensor":0},"rand"],"outputs":[{"tensor":2}]})",
       Unary("aten::mul.Tensor", 2, 1, ", Tensor other", R"(,{"float":"inf"})")}));
  EXPECT_THAT(MessagesOfARun(), testing::ElementsAre(testing::HasSubstr("ran unfused")));
}

TEST_F(SavedGraphs, LeaveTheFrameAroundThemUnseenUnlessAllCompilersAreKnown) {
  trace_.BeginLabel("Torch-Compiled Region: 0/0");
  trace_.Label("CompiledFunction");
  trace_.End();
  Negate(x_);
  Steps(R"({"all_graphs":false})");
  EXPECT_THAT(Reasons(), testing::Contains(testing::HasSubstr("does not follow")));
  Steps(R"({"all_graphs":true})");
  EXPECT_THAT(Reasons(), testing::IsEmpty());
}

TEST_F(SavedGraphs, WhatRanWhileCompilingIsNoWork) {
  trace_.BeginLabel("compile_fx_inner (dynamo_timed)");
  Negate(x_);
  trace_.End();
  Negate(y_);
  EXPECT_EQ(Steps(), "neg");
}

TEST_F(SavedGraphs, TritonSourcesNeedTrustAndTheirOwnFolder) {
  const TemporaryFolder folder = *TemporaryFolder::Create();
  resources_ = folder.path();
  ASSERT_TRUE(WriteAtomically(folder.path() / "kernel.py", "").ok());
  for (const char* file : {"kernel.py", "missing.py"}) {
    trace_.BeginLabel("Torch-Compiled Region");
    trace_.BeginLabel("triton_poi_0", {x_, 4, 0.5, true, Arg::None(), "grid((4,))", 12345});
    trace_.Attr("kernel_file", file);
    trace_.End();
    trace_.End();
  }
  EXPECT_EQ(Steps(), "");
  EXPECT_THAT(Reasons(), testing::SizeIs(4));
  EXPECT_EQ(Steps("", {.trusts_code = true}), "triton_poi_0");
  EXPECT_THAT(Reasons(), testing::SizeIs(2));
  EXPECT_THAT(std::string(plan_.NodeOf(plan_.steps[0]).inputs[0].text()),
              testing::AllOf(testing::HasSubstr(R"([{"tensor":0},4,0.5,true,null])"),
                             testing::HasSubstr(R"x("grid":"grid((4,))")x")));
  EXPECT_THAT(MessagesOfARun(), testing::Contains(testing::HasSubstr("has no Python")));
}

}  // namespace
}  // namespace et
