#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "et/comm/collective.h"
#include "et/comm/job_match.h"
#include "et/driver/rank_result.h"
#include "et/trace/dtype.h"

namespace et {

// An expected result, and the largest error that rounding in any order can cause.
struct Expectation {
  double value = 0;
  double tolerance = 0;
};

// The result of reducing `operands` in a group of `members` ranks. Missing operands count as zero.
Expectation ExpectedResult(Reduction reduction, const DTypeInfo& dtype,
                           std::span<const double> operands, int members);

// Generates inputs for a sum or an average so that rounding cannot hide a member's contribution
// (its "share") being lost or doubled. Only a few members add to each element, with small integers.
class ExactShares {
 public:
  // `elements` is the length of one member's result.
  ExactShares(int members, std::int64_t elements, DType dtype);

  // Shares repeat after this many elements.
  std::int64_t period() const { return kRounds * stride_; }

  // What `member` adds to an element of the result of `receiver`.
  double Share(int member, int receiver, std::int64_t element) const;

  Expectation Expect(Reduction reduction, int receiver, std::int64_t element) const;

 private:
  static constexpr std::int64_t kRounds = 7;

  int members_;
  DType dtype_;
  std::int64_t stride_;  // A member adds to one element in this many.
  std::uint64_t largest_share_;
};

// Compares what each rank received with what the others sent. Data that is only moved must match in
// every byte; a reduction's samples must match within rounding error. Reports REPLAY-008, and
// returns each rank's number of correct calls. `results` must come from a finished replay with
// ReplayRequest::verifies set.
std::vector<std::int64_t> VerifyCollectives(std::span<const CallLog> ranks, const JobMatch& match,
                                            std::span<const RankResult> results,
                                            Findings& findings);

}  // namespace et
