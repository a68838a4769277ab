#pragma once

#include <cstdint>
#include <span>

#include "et/comm/collective.h"
#include "et/trace/dtype.h"

namespace et {

// A result, and how far rounding in any order can take it.
struct Expectation {
  double value = 0;
  double tolerance = 0;
};

// Of a group of `members`, whose operands that are not given are zero.
Expectation ExpectedResult(Reduction reduction, const DTypeInfo& dtype,
                           std::span<const double> operands, int members);

// Inputs for a sum or an average in which rounding cannot hide a lost or doubled share. Only a few
// members add to any one element, and they add small whole numbers.
class ExactShares {
 public:
  // `elements` is the length of one member's result.
  ExactShares(int members, std::int64_t elements, DType dtype);

  // Shares repeat after this many elements.
  std::int64_t period() const { return kRounds * turns_; }

  // What `member` adds to an element of the result of `receiver`.
  double Share(int member, int receiver, std::int64_t element) const;

  Expectation Expect(Reduction reduction, int receiver, std::int64_t element) const;

 private:
  static constexpr std::int64_t kRounds = 7;

  int members_;
  DType dtype_;
  std::int64_t turns_;  // A member adds to one element in this many.
  std::uint64_t largest_share_;
};

}  // namespace et
