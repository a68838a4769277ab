#include "et/program/work_evidence.h"

#include <algorithm>
#include <array>

namespace et {
namespace {

using enum WorkEvidence::Kind;

struct Threshold {
  WorkEvidence::Kind kind;
  double amount;  // The evidence must exceed this amount.
  std::optional<Rule> in_static_check;
  std::optional<Rule> in_replay;
};

// The first row whose kind matches and whose amount is exceeded picks the rule. Evidence from a
// measured time leads only to rules that change no verdict.
constexpr auto kThresholds = std::to_array<Threshold>({
    {kSuspectedKernel, 0, Rule::kSuspectedWork},
    // Over half of the elements, since PyTorch itself uses a few meta tensors to compute shapes.
    {kNoData, 0.5, Rule::kRecordedWithoutData},
    {kKernelInModule, 0, Rule::kHiddenWork, Rule::kKernelNotReplayed},
    {kGap, 0.1, Rule::kUnaccountedTime},
    {kKernelsOutsideOperators, 0, Rule::kUnaccountedTime, Rule::kKernelNotReplayed},
    {kFewerInnerCalls, 0.02, std::nullopt, Rule::kInnerCallsMissing},
    {kLessTime, 0.15, std::nullopt, Rule::kTimeMissing},
});

}  // namespace

Findings JudgeWork(std::span<const WorkEvidence> evidence, JudgedAt when) {
  Findings findings;
  for (const WorkEvidence& sign : evidence) {
    const auto* const row = std::ranges::find_if(kThresholds, [&](const Threshold& threshold) {
      return threshold.kind == sign.kind && sign.amount > threshold.amount;
    });
    if (row == kThresholds.end()) continue;
    if (const auto rule = when == JudgedAt::kReplay ? row->in_replay : row->in_static_check) {
      findings.Add({.rule = *rule,
                    .place = {.node = sign.node},
                    .message = sign.message,
                    .subject = sign.subject,
                    .source = sign.source});
    }
  }
  return findings;
}

}  // namespace et
