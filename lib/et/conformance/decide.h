#pragma once

#include "et/conformance/certificate.h"
#include "et/conformance/expected_failures.h"

namespace et {

// What the user has said about the job beforehand.
struct Expectations {
  std::span<const ExpectedFailure> failures;
  bool is_strict = false;
  bool has_baseline = false;
};

struct Decision {
  Verdict verdict = Verdict::kCertified;
  std::optional<Finding> finding;  // The one that decided, if a finding did.
  std::string reason;              // Otherwise, what did.
  std::string remedy;
};

// The only place that chooses a verdict. `difference` is empty if the job was not compared.
Decision Decide(const Findings& findings, const Expectations& expectations,
                const std::optional<Difference>& difference);

}  // namespace et
