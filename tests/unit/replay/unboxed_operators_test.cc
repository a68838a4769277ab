#include "et/replay/operators.h"

#include <ATen/ops/rand.h>
#include <gtest/gtest.h>

namespace et {
namespace {

c10::OperatorHandle HandleOf(const char* name, const char* overload) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name, overload);
}

// The tensors are the inputs in their order, and the other arguments count from 0.
BoundArguments PlainArguments(const c10::FunctionSchema& schema) {
  BoundArguments bound;
  for (const c10::Argument& argument : schema.arguments()) {
    const int tensors = static_cast<int>(bound.tensors.size());
    if (argument.type()->kind() == c10::TypeKind::TensorType) {
      bound.tensors.push_back({.position = bound.constants.size(), .inputs = {tensors}});
      bound.constants.emplace_back();
    } else {
      bound.constants.emplace_back(std::ssize(bound.constants) - tensors);
    }
  }
  return bound;
}

// The dispatcher throws on a signature that is not the kernel's.
TEST(UnboxedOperators, HaveTheSignatureOfTheirKernels) {
  int unboxed = 0;
  for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
    const auto handle = c10::Dispatcher::singleton().findSchema(name);
    if (!handle) continue;
    SCOPED_TRACE(c10::toString(name));
    EXPECT_NO_THROW(unboxed += BindUnboxed(*handle, PlainArguments(handle->schema())) ? 1 : 0);
  }
  EXPECT_GT(unboxed, 400);
}

TEST(UnboxedOperators, PassEachArgumentInItsPlace) {
  const at::Tensor x = at::rand({2, 3});
  const at::Tensor y = at::rand({2, 3});
  std::vector<at::Tensor> outputs;

  const c10::OperatorHandle sub = HandleOf("aten::sub", "Tensor");
  BoundArguments arguments = PlainArguments(sub.schema());
  arguments.constants[2] = 2.5;
  BindUnboxed(sub, arguments)->Call(std::array{&x, &y}, outputs);
  EXPECT_TRUE(outputs.at(0).equal(x.sub(y, 2.5)));

  const c10::OperatorHandle transpose = HandleOf("aten::transpose", "int");
  BindUnboxed(transpose, PlainArguments(transpose.schema()))->Call(std::array{&x}, outputs);
  ASSERT_EQ(outputs.size(), 1);
  EXPECT_TRUE(outputs[0].equal(x.t()));
}

TEST(UnboxedOperators, LeaveAFaultyCallToTheBoxedPath) {
  const c10::OperatorHandle sub = HandleOf("aten::sub", "Tensor");
  BoundArguments text_for_a_number = PlainArguments(sub.schema());
  text_for_a_number.constants[2] = "two";
  EXPECT_EQ(BindUnboxed(sub, text_for_a_number), nullptr);

  BoundArguments undefined_tensor = PlainArguments(sub.schema());
  undefined_tensor.tensors[1].inputs = {-1};
  EXPECT_EQ(BindUnboxed(sub, undefined_tensor), nullptr);
}

}  // namespace
}  // namespace et
