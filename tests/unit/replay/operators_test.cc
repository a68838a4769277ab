#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/conv_transpose2d.h>
#include <ATen/ops/rand.h>
#include <torch/csrc/jit/frontend/function_schema_parser.h>

#include <map>

#include "et/replay/arguments.h"
#include "et/replay/operators.h"
#include "et/testing/matchers.h"
#include "et/testing/trace_builder.h"

namespace et {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Tensors = std::vector<at::Tensor>;

c10::FunctionSchema SchemaOf(const std::string& name, const std::string& overload = "") {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name.c_str(), overload.c_str()).schema();
}

auto FactsOf(const Parameter& parameter) {
  return std::tuple(parameter.name, parameter.base_type == "Tensor", parameter.list_depth,
                    parameter.is_optional, parameter.items_optional, parameter.is_alias,
                    parameter.is_written, parameter.is_keyword_only);
}

Parameter ToParameter(const c10::Argument& argument) {
  Parameter parameter{.name = argument.name(), .is_keyword_only = argument.kwarg_only()};
  c10::TypePtr type = argument.type();
  for (;; type = type->containedType(0)) {
    if (type->kind() == c10::TypeKind::ListType) {
      ++parameter.list_depth;
    } else if (type->kind() == c10::TypeKind::OptionalType) {
      (parameter.list_depth == 0 ? parameter.is_optional : parameter.items_optional) = true;
    } else {
      break;
    }
  }
  parameter.base_type = type->str();
  parameter.is_alias = argument.alias_info() != nullptr;
  parameter.is_written = parameter.is_alias && argument.alias_info()->isWrite();
  return parameter;
}

void ExpectSame(const std::vector<Parameter>& ours, const std::vector<c10::Argument>& theirs) {
  ASSERT_EQ(ours.size(), theirs.size());
  for (std::size_t i = 0; i < ours.size(); ++i) {
    EXPECT_EQ(FactsOf(ours[i]), FactsOf(ToParameter(theirs[i])));
  }
}

TEST(AgreesWithLibTorch, OnTheSchemaOfEveryRegisteredOperator) {
  int compared = 0;
  for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
    const auto handle = c10::Dispatcher::singleton().findSchema(name);
    if (!handle) continue;
    const std::string text = c10::toString(handle->schema());
    SCOPED_TRACE(text);
    const c10::FunctionSchema theirs = torch::jit::parseSchema(text);
    const OpSchema ours = ParseOpSchema(text).value_or(OpSchema());
    EXPECT_EQ(
        std::tuple(ours.name, ours.overload, ours.has_varargs, ours.has_varreturns),
        std::tuple(theirs.name(), theirs.overload_name(), theirs.is_vararg(), theirs.is_varret()));
    ExpectSame(ours.arguments, theirs.arguments());
    ExpectSame(ours.returns, theirs.returns());
    ++compared;
  }
  EXPECT_GT(compared, 3000);
}

TEST(AgreesWithLibTorch, OnEveryDType) {
  for (const DTypeInfo& info : KnownDTypes()) {
    SCOPED_TRACE(info.name);
    const auto type = static_cast<c10::ScalarType>(info.dtype);
    EXPECT_EQ(info.scalar_name, c10::toString(type));
    EXPECT_EQ(info.item_size, static_cast<int>(c10::elementSize(type)));
    EXPECT_EQ(info.dtype, ParseDType(c10::scalarTypeToTypeMeta(type).name()));
    EXPECT_EQ(info.kind == DTypeClass::kInteger, c10::isIntegralType(type, /*includeBool=*/false));
    EXPECT_EQ(info.kind == DTypeClass::kComplex, c10::isComplexType(type));
  }
}

class OneNode : public ::testing::Test {
 protected:
  const Node& Record(std::string_view signature, const Args& inputs, const Args& outputs = {}) {
    const NodeId id = builder_.Op(signature, inputs, outputs);
    trace_ = builder_.Build();
    return trace_.nodes.at(IndexOfNode(trace_.nodes, id));
  }

  TraceBuilder builder_;
  Trace trace_;
  CpuDevice device_;
  const TestTensor x_ = builder_.Tensor({2});
  const TestTensor y_ = builder_.Tensor({2});
};

class Binding : public OneNode {
 protected:
  Result<BoundArguments> Bind(const Node& node, const std::string& signature_here) const {
    return BindArguments(node, torch::jit::parseSchema(signature_here), nullptr, device_,
                         Rounding::kAsRecorded);
  }

  // The constants as LibTorch prints them, or the error.
  std::string Constants(const Node& node, const std::string& signature_here) const {
    const Result<BoundArguments> bound = Bind(node, signature_here);
    if (!bound.ok()) return bound.error().message;
    std::ostringstream text;
    for (const c10::IValue& constant : bound->constants) text << " " << constant;
    return text.str().substr(1);
  }

  // For an operator whose signature has not changed.
  std::string Constants(const std::string& call, const Args& inputs, const Args& outputs = {}) {
    const std::string signature = call + " -> Tensor";
    return Constants(Record(signature, inputs, outputs), signature);
  }
};

TEST_F(Binding, ConvertsEveryKindOfValue) {
  EXPECT_EQ(Constants("t::f(bool a, int b, SymInt c, float d, float e, str f)",
                      {true, -3, 4, 0.5, 2, "mean"}),
            "True -3 4 0.5 2. mean");
  EXPECT_EQ(Constants("t::f(Scalar a, Scalar b, Scalar c, Scalar d)",
                      {false, 2, 2.5, Arg::Opaque("ComplexDouble")}),
            "False 2 2.5 1.+1.j");
  EXPECT_EQ(Constants("t::f(int[] a, bool[2] b, Scalar[] c, int[]? d, float[]? e)",
                      {Arg::Ints({1, 2}), Arg::List({true, false}), Arg::List({1, 0.5}), Arg(),
                       Arg::List({})}),
            "[1, 2] [True, False] [1, 0.5] None []");
  EXPECT_EQ(Constants("t::f(Device a, Device? b, Device? c, Generator? d, ScalarType? e)",
                      {Arg::Device("cuda:1"), Arg::Device("meta"), Arg(), Arg::Opaque(), 6}),
            "cpu meta None None 6");
}

TEST_F(Binding, LeavesAPlaceForEachTensorArgument) {
  const std::string signature =
      "t::f(int n, Tensor a, Tensor? b, Tensor c, Tensor[] d, Tensor?[] e, Tensor? f) -> ()";
  const Node& node = Record(signature, {1, x_, TestTensor(), TestTensor(), Arg::Tensors({x_, y_}),
                                        Arg::List({Arg(), y_}), y_});
  using ::testing::FieldsAre;
  using enum TensorArgument::Form;
  EXPECT_THAT(
      Bind(node, signature)->tensors,
      ElementsAre(FieldsAre(1, kTensor, ElementsAre(0)), FieldsAre(3, kTensor, ElementsAre(-1)),
                  FieldsAre(4, kList, ElementsAre(3, 4)),
                  FieldsAre(5, kOptionalList, ElementsAre(-1, 5)),
                  FieldsAre(6, kTensor, ElementsAre(6))));
}

TEST_F(Binding, FollowsNamesAndDefaultsForAnOlderSignature) {
  const Node& node = Record("t::f(int a, int b) -> ()", {1, 2});
  EXPECT_EQ(Constants(node, "t::f(int b, int a) -> ()"), "2 1");
  EXPECT_EQ(Constants(node, "t::f(int a, int added=7, int b=8) -> ()"), "1 7 2");
  EXPECT_EQ(Constants(node, "t::f(int a, int renamed) -> ()"), "1 2");
  EXPECT_EQ(Constants(node, "t::f(int a, int b, int c) -> ()"),
            "the trace has no value for its argument c");
}

TEST_F(Binding, IgnoresANewerArgumentOnlyWhileItIsSwitchedOff) {
  const std::string newer = "t::f(int a, bool b, float c, int? d) -> ()";
  EXPECT_EQ(Constants(Record(newer, {1, false, 0.0, Arg()}), "t::f(int a) -> ()"), "1");
  EXPECT_EQ(Constants(Record(newer, {1, true, 0.0, Arg()}), "t::f(int a) -> ()"),
            "this LibTorch does not know its argument b");
}

TEST_F(Binding, SaysWhichValueDoesNotFit) {
  EXPECT_EQ(Constants("t::f(int dim)", {0.5}),
            "its argument dim is recorded as 0.5, which gives no int");
  EXPECT_THAT(Constants("t::f(int[] size)", {3}), HasSubstr("size is recorded as 3"));
  EXPECT_THAT(Constants("t::f(int[] size)", {Arg::List({1, 0.5})}), HasSubstr("no int[]"));
  EXPECT_THAT(Constants("t::f(Tensor self)", {3}), HasSubstr("no Tensor"));
  EXPECT_THAT(Constants("t::f(Tensor[] all)", {x_}), HasSubstr("no Tensor[]"));
  EXPECT_EQ(Constants("t::f(int a, int b)", {1}), "its inputs do not fit its schema");
}

TEST_F(Binding, RestoresAnEpsilonThatTheTraceRoundedToZero) {
  EXPECT_EQ(Constants("t::f(float eps, float momentum)", {1e-12, 1e-12}), "1e-08 0.");
  EXPECT_EQ(Constants("t::f(float eps)", {0.25}), "0.25");
  EXPECT_EQ(Constants("aten::clamp(Scalar? min, Scalar? max)", {1e-9, 1e-9}), "1e-08 0.");
  EXPECT_EQ(Constants("aten::clamp(Scalar? min)", {0}), "0");
  EXPECT_EQ(Constants("aten::_foreach_add_(Scalar scalar)", {1e-8}), "1e-08");
  EXPECT_EQ(Constants("aten::mul(Scalar other)", {0.0}), "0.");
}

TEST_F(Binding, AsksForWhatTheRecordedResultShows) {
  const std::string to = "aten::to(Tensor self, bool copy)";
  EXPECT_EQ(Constants(to, {x_, false}, {y_}), "None True");
  EXPECT_EQ(Constants(to, {x_, false}, {x_}), "None False");
  EXPECT_EQ(Constants("aten::ones(ScalarType? dtype, bool? pin_memory)", {Arg(), true},
                      {builder_.Tensor({2}, DType::kFloat64)}),
            "7 False");
}

class Catalog : public OneNode {
 protected:
  std::string WhyNot(std::string_view signature, const Args& inputs) {
    const Support support = catalog_.Check(Record(signature, inputs));
    return support.level == Support::Level::kUnavailable ? support.reason : "it runs";
  }

  TorchCatalog catalog_{device_};
};

TEST_F(Catalog, TellsRunningFromTranslating) {
  EXPECT_EQ(catalog_.Check(Record("aten::neg(Tensor self) -> Tensor", {x_})).level,
            Support::Level::kRuns);
  EXPECT_EQ(catalog_.Check(Record("aten::_pin_memory(Tensor self) -> Tensor", {x_})).level,
            Support::Level::kTranslated);
}

TEST_F(Catalog, SaysWhyAnOperatorCannotRun) {
  EXPECT_EQ(WhyNot("aten::future(Tensor self) -> Tensor", {x_}), "this LibTorch does not have it");
  EXPECT_EQ(WhyNot("custom::op(Tensor self) -> Tensor", {x_}),
            "its library is not loaded, or does not have it");
  EXPECT_EQ(WhyNot("aten::cudnn_grid_sampler(Tensor self, Tensor grid) -> Tensor", {x_, y_}),
            "it has no kernel for this device");
  EXPECT_THAT(WhyNot("aten::neg(Tensor self) -> Tensor", {builder_.Tensor({2}, DType::kQInt8)}),
              HasSubstr("no scales"));
  EXPECT_THAT(WhyNot("aten::view(Tensor a, int[] size) -> Tensor", {x_, Arg::Ints(Dims(4097, 1))}),
              HasSubstr("cut one of its lists off"));
  EXPECT_THAT(WhyNot("aten::mm(Tensor self) -> Tensor", {x_}), HasSubstr("argument mat2"));
}

TEST(LoadOperatorLibrary, NamesAMissingFileAndSearchesNoSystemPath) {
  EXPECT_THAT(LoadOperatorLibrary("libm.so.6"), FailsWith(HasSubstr("/libm.so.6")));
}

::testing::AssertionResult IsClose(const at::Tensor& actual, const at::Tensor& expected) {
  if (actual.defined() && actual.sizes() == expected.sizes() &&
      actual.allclose(expected, 1e-3, 1e-4)) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << actual << "\nshould be\n" << expected;
}

class BoundCall : public OneNode {
 protected:
  Tensors Call(const Node& node, const Tensors& inputs) const {
    std::vector<const at::Tensor*> pointers;
    for (const at::Tensor& input : inputs) pointers.push_back(&input);
    const auto bound = BindOperator(node, device_);
    if (!bound.ok()) throw std::runtime_error(bound.error().message);
    Tensors outputs;
    (*bound)->Call(pointers, outputs);
    return outputs;
  }
};

TEST_F(BoundCall, PassesAndReturnsLists) {
  const Tensors inputs = {at::rand({2}), at::rand({2})};
  const Arg list = Arg::Tensors({x_, y_});
  const Tensors negated =
      Call(Record(c10::toString(SchemaOf("aten::_foreach_neg")), {list}, {list}), inputs);
  ASSERT_EQ(negated.size(), 2U);
  EXPECT_TRUE(IsClose(negated[1], inputs[1].neg()));

  const at::Tensor matrix = at::rand({2, 3});
  const Node& index =
      Record(c10::toString(SchemaOf("aten::index", "Tensor")), {x_, Arg::List({Arg(), y_})}, {y_});
  EXPECT_TRUE(IsClose(Call(index, {matrix, matrix.new_ones({1}, at::kLong)}).at(0),
                      matrix.narrow(1, 1, 1)));
}

TEST_F(BoundCall, LeavesUndefinedWhatOnlyANewerVersionReturns) {
  const Tensors outputs =
      Call(Record("aten::neg(Tensor self) -> (Tensor, Tensor)", {x_}, {y_, y_}), {at::rand({2})});
  ASSERT_EQ(outputs.size(), 2U);
  EXPECT_TRUE(outputs[0].defined());
  EXPECT_FALSE(outputs[1].defined());
}

class CpuTranslation : public BoundCall {
 protected:
  using NamedTensors = std::map<std::string, at::Tensor>;

  // Records a call on a GPU with the operator's real schema and runs it here. Arguments that are
  // not given are undefined or None, and what is given but not in the schema is left out.
  Tensors Run(const std::string& name, const NamedTensors& tensors,
              const std::map<std::string, Arg>& constants = {}) {
    const c10::FunctionSchema schema = SchemaOf(name);
    Args recorded;
    Tensors inputs;
    for (const c10::Argument& argument : schema.arguments()) {
      if (const auto tensor = tensors.find(argument.name()); tensor != tensors.end()) {
        inputs.push_back(tensor->second);
        recorded.emplace_back(OnGpu(tensor->second.sizes().vec()));
      } else if (argument.type()->kind() == c10::TypeKind::TensorType) {
        inputs.emplace_back();
        recorded.emplace_back(TestTensor());
      } else {
        const auto constant = constants.find(argument.name());
        recorded.push_back(constant == constants.end() ? Arg() : constant->second);
      }
    }
    return Call(Record(c10::toString(schema), recorded, Args(schema.returns().size(), OnGpu({1}))),
                inputs);
  }

  // Against softmax(scale q k' + bias) v and its derivatives.
  void CheckAttention(const std::string& name, bool has_bias) {
    SCOPED_TRACE(name);
    constexpr double kScale = 0.75;
    const at::Tensor q = at::rand({2, 3, 5, 8});
    const at::Tensor k = at::rand({2, 3, 6, 8});
    const at::Tensor v = at::rand({2, 3, 6, 8});
    const at::Tensor grad = at::rand({2, 3, 5, 8});
    NamedTensors tensors = {
        {"query", q}, {"key", k}, {"value", v}, {"grad_out", grad}, {"grad_out_", grad}};
    at::Tensor scores = q.matmul(k.mT()).mul(kScale);
    if (has_bias) scores = scores.add(tensors["attn_bias"] = at::rand({2, 3, 5, 6}));
    const at::Tensor weights = scores.softmax(-1);
    const std::map<std::string, Arg> constants = {
        {"dropout_p", 0.1}, {"is_causal", false}, {"scale", kScale}};

    const Tensors forward = Run(name, tensors, constants);
    EXPECT_TRUE(IsClose(forward[0], weights.matmul(v)));

    tensors.insert({{"out", forward[0]}, {"logsumexp", forward[1]}});
    const Tensors backward = Run(name + "_backward", tensors, constants);
    const at::Tensor weighted = grad.matmul(v.mT()).mul(weights);
    const at::Tensor grad_scores = weighted.sub(weights.mul(weighted.sum(-1, true))).mul(kScale);
    EXPECT_TRUE(IsClose(backward[0], grad_scores.matmul(k)));
    EXPECT_TRUE(IsClose(backward[1], grad_scores.mT().matmul(q)));
    EXPECT_TRUE(IsClose(backward[2], weights.mT().matmul(grad)));
  }

 private:
  TestTensor OnGpu(const Dims& shape) { return builder_.Tensor(shape, DType::kFloat32, "cuda:0"); }
};

TEST_F(OneNode, AFloatRoundedToSixDecimalsStillGivesTheRecordedShape) {
  const auto shape_of = [&](const Node& node, const at::Tensor& input) {
    Tensors outputs;
    (*BindOperator(node, device_))->Call(std::array{&input}, outputs);
    return outputs.at(0).sizes().vec();
  };
  const auto range = [&](double end, double step, int recorded) {
    return shape_of(
        Record("aten::arange.start_step(Scalar start, Scalar end, Scalar step) -> Tensor",
               {0, end, step}, {builder_.Tensor({recorded})}),
        {});
  };
  EXPECT_EQ(range(1, 1.0 / 3, 3), Dims{3});
  EXPECT_EQ(range(-1, -1.0 / 7, 7), Dims{7});
  EXPECT_EQ(range(5e-6, 3e-7, 17), Dims{17});
  EXPECT_EQ(range(1, 0.25, 9), Dims{4}) << "no rounding explains this record";
  const Node& shrink = Record(
      "aten::upsample_nearest2d.vec(Tensor input, SymInt[]? output_size, float[]? scale_factors) "
      "-> Tensor",
      {builder_.Tensor({1, 1, 12, 6}), Arg::None(), Arg::List({1.0 / 3, 0.5})},
      {builder_.Tensor({1, 1, 4, 3})});
  EXPECT_EQ(shape_of(shrink, at::rand({1, 1, 12, 6})), (Dims{1, 1, 4, 3}));
}

TEST_F(OneNode, AHalfProductFromAGpuRunsInTheLayoutThatIsFastHere) {
  const auto level_on = [&](const std::string& device, DType dtype) {
    const auto matrix = [&] { return builder_.Tensor({3, 3}, dtype, device); };
    const Node& node = Record("aten::addmm(Tensor self, Tensor mat1, Tensor mat2) -> Tensor",
                              {matrix(), matrix(), matrix()}, {matrix()});
    const Tensors inputs = at::arange(27).view({3, 3, 3}).mT().to(ScalarTypeOf(dtype)).unbind();
    Tensors outputs;
    (*BindOperator(node, device_))->Call(std::array{&inputs[0], &inputs[1], &inputs[2]}, outputs);
    EXPECT_TRUE(outputs.at(0).equal(inputs[0].addmm(inputs[1], inputs[2])));
    return TorchCatalog(device_).Check(node).level;
  };
  EXPECT_EQ(level_on("cuda:0", DType::kFloat16), Support::Level::kTranslated);
  EXPECT_EQ(level_on("cuda:0", DType::kFloat32), Support::Level::kRuns);
  EXPECT_EQ(level_on("cpu", DType::kFloat16), Support::Level::kRuns);
}

TEST_F(CpuTranslation, Convolves) {
  const at::Tensor input = at::rand({2, 4, 9, 9});
  const at::Tensor weight = at::rand({4, 2, 3, 3});
  const NamedTensors tensors = {{"self", input}, {"weight", weight}};
  const std::map<std::string, Arg> constants = {{"padding", Arg::Ints({1, 0})},
                                                {"output_padding", Arg::Ints({1, 1})},
                                                {"stride", Arg::Ints({2, 3})},
                                                {"dilation", Arg::Ints({1, 2})},
                                                {"groups", 2}};
  EXPECT_TRUE(IsClose(Run("aten::cudnn_convolution", tensors, constants)[0],
                      at::conv2d(input, weight, {}, {2, 3}, {1, 0}, {1, 2}, 2)));
  EXPECT_TRUE(IsClose(Run("aten::cudnn_convolution_transpose", tensors, constants)[0],
                      at::conv_transpose2d(input, weight, {}, {2, 3}, {1, 0}, {1, 1}, 2, {1, 2})));
}

TEST_F(CpuTranslation, NormalisesBatchesForwardAndBackward) {
  const at::Tensor input = at::rand({6, 3});
  const at::Tensor weight = at::rand({3});
  const at::Tensor grad = at::rand({6, 3});
  const at::Tensor centred = input.sub(input.mean(0));
  const at::Tensor normalised = centred.div(centred.square().mean(0).add(0.5).sqrt());
  const std::map<std::string, Arg> constants = {
      {"training", true}, {"exponential_average_factor", 0.25}, {"epsilon", 0.5}};
  for (const std::string name : {"aten::cudnn_batch_norm", "aten::miopen_batch_norm"}) {
    SCOPED_TRACE(name);
    NamedTensors tensors = {{"input", input},
                            {"weight", weight},
                            {"grad_output", grad},
                            {"running_mean", input.new_zeros({3})},
                            {"running_var", input.new_ones({3})}};
    const Tensors forward = Run(name, tensors, constants);
    EXPECT_TRUE(IsClose(forward[0], normalised.mul(weight)));
    EXPECT_TRUE(IsClose(tensors["running_mean"], input.mean(0).mul(0.25)));

    tensors.insert({{"save_mean", forward[1]}, {"save_var", forward[2]}});
    const Tensors backward = Run(name + "_backward", tensors, constants);
    EXPECT_EQ(backward[0].sizes(), input.sizes());
    EXPECT_TRUE(IsClose(backward[1], grad.mul(normalised).sum(0)));
    EXPECT_TRUE(IsClose(backward[2], grad.sum(0)));
  }
}

TEST_F(CpuTranslation, AttendsForwardAndBackward) {
  CheckAttention("aten::_scaled_dot_product_flash_attention", /*has_bias=*/false);
  for (const bool has_bias : {false, true}) {
    CheckAttention("aten::_scaled_dot_product_efficient_attention", has_bias);
    CheckAttention("aten::_scaled_dot_product_cudnn_attention", has_bias);
  }
}

TEST_F(CpuTranslation, PinsMemoryByCopying) {
  const at::Tensor input = at::rand({4});
  for (const std::string name : {"aten::pin_memory", "aten::_pin_memory"}) {
    const at::Tensor pinned = Run(name, {{"self", input}})[0];
    EXPECT_TRUE(IsClose(pinned, input));
    EXPECT_FALSE(pinned.is_alias_of(input));
  }
}

}  // namespace
}  // namespace et
