#include "et/base/small_vector.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <utility>
#include <vector>

namespace et {
namespace {

TEST(SmallVector, HoldsWhatAVectorDoesAtEverySize) {
  std::vector<int> expected;
  SmallVector<int> list;
  for (int value = 0; value < 20; ++value) {
    SmallVector<int> copy = list;
    SmallVector<int> moved(9, -1);
    moved = std::move(copy);
    EXPECT_THAT(moved, ::testing::ElementsAreArray(expected));
    moved.push_back(7);
    EXPECT_NE(moved, list);
    list.push_back(value);
    expected.push_back(value);
  }
  list.EraseIf([](int value) { return value % 9 != 0; });
  list.resize(4, 5);
  EXPECT_THAT(list, ::testing::ElementsAre(0, 9, 18, 5));
  EXPECT_THROW(list.at(4), std::out_of_range);
}

}  // namespace
}  // namespace et
