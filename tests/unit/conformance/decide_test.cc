#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "et/conformance/decide.h"

namespace et {
namespace {

Verdict VerdictOf(std::initializer_list<Rule> rules, const Expectations& expectations = {},
                  const std::optional<Difference>& difference = {}) {
  Findings findings;
  for (const Rule rule : rules) findings.Add({.rule = rule});
  return Decide(findings, expectations, difference).verdict;
}

TEST(Decide, TakesTheWorstWhateverTheOrder) {
  using enum Rule;
  EXPECT_EQ(VerdictOf({}), Verdict::kCertified);
  EXPECT_EQ(VerdictOf({kMissingParent}), Verdict::kCertified);
  EXPECT_EQ(VerdictOf({kMissingParent, kStoodIn}), Verdict::kIncomplete);
  EXPECT_EQ(VerdictOf({kStoodIn, kDeadlock}), Verdict::kNonconformant);
  EXPECT_EQ(VerdictOf({kDeadlock, kStoodIn}), Verdict::kNonconformant);
}

TEST(Decide, StrictCountsAWarningButNotAHint) {
  EXPECT_EQ(VerdictOf({Rule::kWorkerIds}, {.is_strict = true}), Verdict::kNonconformant);
  EXPECT_EQ(VerdictOf({Rule::kMissingParent}, {.is_strict = true}), Verdict::kCertified);
  ASSERT_TRUE(Describe(Rule::kUnaccountedTime).is_hint);
  EXPECT_EQ(VerdictOf({Rule::kUnaccountedTime}, {.is_strict = true}), Verdict::kCertified);
}

TEST(Decide, AListExcusesOnlyWhatItNames) {
  const std::vector<ExpectedFailure> list = {{.rule = Rule::kDeadlock}};
  EXPECT_EQ(VerdictOf({Rule::kDeadlock}, {list}), Verdict::kKnownFailures);
  EXPECT_EQ(VerdictOf({Rule::kDeadlock, Rule::kStoodIn}, {list}), Verdict::kIncomplete);
}

TEST(Decide, AJobThatWasNotComparedDoesNotPassItsBaseline) {
  const std::vector<ExpectedFailure> list = {{.rule = Rule::kDeadlock}};
  const Expectations gated{.failures = list, .has_baseline = true};
  EXPECT_EQ(VerdictOf({Rule::kDeadlock}, gated), Verdict::kIncomplete);
  EXPECT_EQ(VerdictOf({Rule::kDeadlock}, gated, Difference()), Verdict::kKnownFailures);
}

TEST(Decide, ADifferenceNeverHidesAFinding) {
  using enum Change::Effect;
  EXPECT_EQ(VerdictOf({}, {}, Difference{{kBetter}}), Verdict::kCertified);
  EXPECT_EQ(VerdictOf({}, {}, Difference{{kUndecided}}), Verdict::kIncomplete);
  EXPECT_EQ(VerdictOf({}, {}, Difference{{kWorse}}), Verdict::kRegressed);
  EXPECT_EQ(VerdictOf({Rule::kStoodIn}, {}, Difference()), Verdict::kIncomplete);
  EXPECT_EQ(VerdictOf({Rule::kDeadlock}, {}, Difference{{kWorse}}), Verdict::kNonconformant);
}

}  // namespace
}  // namespace et
