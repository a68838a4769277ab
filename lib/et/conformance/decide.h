#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "et/base/finding.h"
#include "et/base/result.h"
#include "et/conformance/certificate.h"

namespace et {

struct ExpectedFailure {
  Rule rule = Rule::kMissingRank;
  Place place;       // An empty rank or node matches any rank or node.
  std::string text;  // Part of the message.
  std::string line;  // As the user wrote it.

  // Looks only at the finding's own message and places, not at the repeats folded into it.
  bool Matches(const Finding& finding) const;
};

// Splits folded findings so that all repeats in one finding match the same `entries`. Otherwise an
// expected finding could hide an unexpected repeat.
Findings SeparateExpected(const Findings& findings, std::span<const ExpectedFailure> entries);

bool IsListed(const Finding& finding, std::span<const ExpectedFailure> entries);

Result<std::vector<ExpectedFailure>> ReadExpectedFailures(const std::filesystem::path& file);

// One entry a line: `RULE-ID [rank=N] [node=N] [text]`. A # that starts a line or has spaces around
// it begins a comment.
Result<std::vector<ExpectedFailure>> ParseExpectedFailures(std::string_view text);

// The user's options that affect the verdict.
struct Expectations {
  std::span<const ExpectedFailure> failures;
  bool is_strict = false;
  bool has_baseline = false;
};

struct Decision {
  Verdict verdict = Verdict::kCertified;
  std::optional<Finding> finding;  // The finding that decided the verdict, if any.
  std::string reason;              // Set if something other than a finding decided it.
  std::string remedy;
};

// The only place that chooses a verdict. `difference` is empty if the job was not compared.
Decision Decide(const Findings& findings, const Expectations& expectations,
                const std::optional<Difference>& difference);

}  // namespace et
