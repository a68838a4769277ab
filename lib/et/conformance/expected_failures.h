#ifndef ET_CONFORMANCE_EXPECTED_FAILURES_H_
#define ET_CONFORMANCE_EXPECTED_FAILURES_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "et/base/finding.h"
#include "et/base/result.h"

namespace et {

struct ExpectedFailure {
  Rule rule = Rule::kMissingRank;
  Place place;            // What is left out matches any.
  std::string text;       // Part of the message.
  std::string line;       // As the user wrote it.
  int rules_version = 1;  // The RulesVersion that its list was written for.

  bool Matches(const Finding& finding) const;
};

// One entry a line: `RULE-ID [rank=N] [node=N] [text]`. A # that starts a line or stands alone
// begins a comment. The comment `# rules: N` gives the version of the entries below it.
Result<std::vector<ExpectedFailure>> ParseExpectedFailures(std::string_view text);

}  // namespace et

#endif  // ET_CONFORMANCE_EXPECTED_FAILURES_H_
