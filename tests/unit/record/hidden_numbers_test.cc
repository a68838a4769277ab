#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/zeros.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "et/record/hidden_numbers.h"

namespace et {
namespace {

class Hiding : public testing::Test {
 protected:
  HiddenNumbers::Call Call(const char* name, const char* overload,
                           const std::vector<c10::IValue>& inputs, const c10::IValue& output) {
    const auto op = c10::Dispatcher::singleton().findSchemaOrThrow(name, overload);
    const c10::ArrayRef<const c10::IValue> arguments(inputs.data(), inputs.size());
    HiddenNumbers::Call call = numbers_.Begin(op.schema(), arguments, {});
    numbers_.End(call, output);
    return call;
  }

  // The index that the trace gets for `table[row]`.
  std::int64_t ShownRow(std::int64_t row) {
    const auto call = Call("aten::select", "int", {table_, 0, row}, table_.select(0, row));
    return call.substitutes.empty() ? row : call.substitutes.front().second.toInt();
  }

  HiddenNumbers numbers_;
  at::Tensor table_ = at::zeros({50'000, 2});
};

TEST_F(Hiding, WhatItemReturnsIsPrivateFromThenOn) {
  EXPECT_FALSE(numbers_.IsPrivate(31'337));
  EXPECT_TRUE(Call("aten::item", "", {at::zeros({}, at::kLong)}, 31'337).hides_result);
  EXPECT_TRUE(numbers_.IsPrivate(31'337));
}

TEST_F(Hiding, RowsOfALongDimensionAreNumberedByTheirFirstUse) {
  const std::int64_t first = ShownRow(31'337);
  EXPECT_LT(first, 2);
  EXPECT_EQ(ShownRow(20'001), first + 1);
  EXPECT_EQ(ShownRow(31'337), first);
}

}  // namespace
}  // namespace et
