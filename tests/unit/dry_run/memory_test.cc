#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/full.h>
#include <ATen/ops/zeros.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include "et/dry_run/memory.h"
#include "et/dry_run/results.h"

namespace et::dry_run {
namespace {

TEST(UnbackedMemory, ReadsAsZerosAndTakesNoPagesUntilItIsTouched) {
  constexpr std::size_t kBytes = std::size_t{1} << 30;
  const c10::DataPtr block = UnbackedAllocator()->allocate(kBytes);
  char* const bytes = static_cast<char*>(block.get());
  EXPECT_EQ(bytes[kBytes - 1], 0);
  const auto page = static_cast<std::size_t>(getpagesize());
  std::vector<unsigned char> resident(kBytes / page);
  // NOLINTNEXTLINE(*-reinterpret-cast)
  char* const first_page = bytes - (reinterpret_cast<std::uintptr_t>(bytes) % page);
  ASSERT_EQ(mincore(first_page, kBytes, resident.data()), 0);
  EXPECT_LT(std::ranges::count(resident, 1), 4);
}

TEST(UnknownValues, BelongToAStorageUntilAllOfItIsWritten) {
  const at::Tensor tensor = at::zeros({4});
  EXPECT_FALSE(IsUnknown(tensor));
  MarkUnknown(tensor.narrow(0, 0, 1));
  EXPECT_TRUE(IsUnknown(tensor));
  MarkOverwritten(tensor.narrow(0, 0, 3));
  EXPECT_TRUE(IsUnknown(tensor));
  MarkOverwritten(tensor);
  EXPECT_FALSE(IsUnknown(tensor));
}

TEST(UnknownValues, DoNotPassToTheNextStorageAtThatAddress) {
  for (int round = 0; round < 3000; ++round) {
    const at::Tensor tensor = at::zeros({4});
    ASSERT_FALSE(IsUnknown(tensor));
    MarkUnknown(tensor);
  }
}

void CheckCall(const char* name, const std::vector<c10::IValue>& arguments) {
  CheckAsTheKernelWould(c10::Dispatcher::singleton().findSchemaOrThrow(name, "").schema(),
                        arguments);
}

TEST(KernelChecks, RefuseMixedDTypesInAProduct) {
  EXPECT_NO_THROW(CheckCall("aten::mm", {at::zeros({2, 2}), at::zeros({2, 2})}));
  EXPECT_THROW(CheckCall("aten::mm", {at::zeros({2, 2}), at::zeros({2, 2}, at::kHalf)}),
               c10::Error);
}

TEST(KernelChecks, RefuseATokenOutOfRangeOnlyIfItIsKnown) {
  const auto look_up = [](const at::Tensor& tokens) {
    CheckCall("aten::embedding", {at::zeros({8, 2}), tokens, -1, false, false});
  };
  EXPECT_NO_THROW(look_up(at::full({1}, 7, at::kLong)));
  const at::Tensor beyond = at::full({1}, 8, at::kLong);
  EXPECT_THROW(look_up(beyond), c10::IndexError);
  MarkUnknown(beyond);
  EXPECT_NO_THROW(look_up(beyond));
}

}  // namespace
}  // namespace et::dry_run
