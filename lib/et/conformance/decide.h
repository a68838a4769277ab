#pragma once

#include "et/conformance/certificate.h"
#include "et/conformance/expected_failures.h"

namespace et {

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
