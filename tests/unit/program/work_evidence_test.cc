#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "et/program/work_evidence.h"

namespace et {
namespace {

std::string Judged(WorkEvidence::Kind kind, double amount, JudgedAt when) {
  const WorkEvidence evidence{.kind = kind, .amount = amount};
  const Findings findings = JudgeWork({&evidence, 1}, when);
  return findings.empty() ? "nothing" : std::string(ToString(findings.begin()->severity()));
}

TEST(JudgeWork, AStaticCheckWarnsOfWhatMakesAReplayIncomplete) {
  using enum WorkEvidence::Kind;
  for (const auto kind : {kKernelInModule, kKernelsOutsideOperators}) {
    EXPECT_EQ(Judged(kind, 0.9, JudgedAt::kStaticCheck), "warning");
    EXPECT_EQ(Judged(kind, 0.9, JudgedAt::kReplay), "incomplete");
  }
}

TEST(JudgeWork, WeakEvidenceNeverMakesAReplayIncomplete) {
  using enum WorkEvidence::Kind;
  EXPECT_EQ(Judged(kGap, 0.05, JudgedAt::kStaticCheck), "nothing");
  EXPECT_EQ(Judged(kGap, 0.9, JudgedAt::kStaticCheck), "warning");
  EXPECT_EQ(Judged(kGap, 0.9, JudgedAt::kReplay), "nothing");
  EXPECT_EQ(Judged(kLessTime, 0.9, JudgedAt::kReplay), "warning");
  EXPECT_EQ(Judged(kSuspectedKernel, 1, JudgedAt::kReplay), "nothing");
}

}  // namespace
}  // namespace et
