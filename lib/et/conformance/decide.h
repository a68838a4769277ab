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
  std::string text;  // A substring that the finding's message must contain.
  std::string line;  // The whole entry, as the user wrote it.

  // Looks only at the finding's own message and places, not at the repeats folded into it.
  bool Matches(const Finding& finding) const;
};

// A Finding can stand for many repeats. Splits each so that all its repeats match the same
// `entries`; otherwise an expected finding could hide an unexpected repeat.
Findings SeparateExpected(const Findings& findings, std::span<const ExpectedFailure> entries);

bool IsListed(const Finding& finding, std::span<const ExpectedFailure> entries);

Result<std::vector<ExpectedFailure>> ReadExpectedFailures(const std::filesystem::path& file);

// Each line is an entry, `RULE-ID [rank=N] [node=N] [text]`. A # begins a comment if it starts the
// line or has spaces around it.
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

// The only place that chooses a verdict. `difference` is empty if no baseline was compared.
Decision Decide(const Findings& findings, const Expectations& expectations,
                const std::optional<Difference>& difference);

}  // namespace et
