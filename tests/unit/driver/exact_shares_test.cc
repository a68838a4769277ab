#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "et/compare/comparisons.h"
#include "et/driver/verify_collectives.h"
#include "et/testing/trace_builder.h"
#include "et/timing/measurements.h"

namespace et {
namespace {

double Rounded(double value, DType dtype) {
  int exponent = 0;
  std::frexp(value, &exponent);
  const double step = std::ldexp(Describe(dtype).epsilon, exponent - 1);
  return std::nearbyint(value / step) * step;
}

// Reduces as a ring does, rounding after every step, with `copies` of one member's share.
bool Passes(Reduction reduction, DType dtype, int members, int elements, int odd_member,
            int copies) {
  const ExactShares shares(members, elements, dtype);
  for (int element = 0; element < std::min<std::int64_t>(elements, shares.period()); ++element) {
    double result = 0;
    for (int member = 0; member < members; ++member) {
      double share = shares.Share(member, 0, element) * (member == odd_member ? copies : 1);
      if (share == 0) continue;
      if (reduction == Reduction::kAvg) share = Rounded(share / members, dtype);
      result = Rounded(result + share, dtype);
    }
    const auto [value, tolerance] = shares.Expect(reduction, 0, element);
    if (std::abs(result - value) > tolerance) return false;
  }
  return true;
}

void ExpectOneShareShows(Reduction reduction, DType dtype, int members, int elements) {
  SCOPED_TRACE(testing::Message() << ToString(reduction) << " of " << Describe(dtype).name << " on "
                                  << members);
  EXPECT_TRUE(Passes(reduction, dtype, members, elements, 0, 1));
  for (const int member : {0, members / 3, members - 1}) {
    EXPECT_FALSE(Passes(reduction, dtype, members, elements, member, 0)) << member;
    EXPECT_FALSE(Passes(reduction, dtype, members, elements, member, 2)) << member;
  }
}

TEST(ExactShares, ALostOrDoubledShareShowsAtAThousandRanks) {
  for (const Reduction reduction : {Reduction::kSum, Reduction::kAvg}) {
    for (const DType dtype : {DType::kBFloat16, DType::kFloat16, DType::kFloat32}) {
      for (const int members : {2, 7, 11, 1000, 1024}) {
        ExpectOneShareShows(reduction, dtype, members, 256);
      }
    }
  }
}

TEST(ExactShares, TheDocumentedLimitsHold) {
  ExpectOneShareShows(Reduction::kSum, DType::kFloat8E5M2, 1024, 512);
  ExpectOneShareShows(Reduction::kSum, DType::kBFloat16, 255, 1);
  ExpectOneShareShows(Reduction::kSum, DType::kFloat16, 2047, 1);
  ExpectOneShareShows(Reduction::kAvg, DType::kBFloat16, 7, 1);
  ExpectOneShareShows(Reduction::kAvg, DType::kFloat16, 22, 1);
}

TEST(ExactShares, AnAverageOfOrdinaryDataIsNotZero) {
  const auto [value, tolerance] =
      ExpectedResult(Reduction::kAvg, Describe(DType::kBFloat16), std::vector(64, 0.7), 64);
  EXPECT_LT(tolerance, value);
}

}  // namespace
}  // namespace et
