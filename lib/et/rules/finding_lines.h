#pragma once

#include <string>
#include <vector>

#include "et/job/job.h"
#include "et/rules/job_analysis.h"

namespace et {

// Formats findings as "FILE: node N: error ID: message", the most severe first. A finding that
// repeats on several ranks is shown once. `job` supplies the file names and may be null.
std::vector<std::string> FindingLines(const Findings& findings, const Job* job);

// Leaves out what no user can act on. JSON reports still list it.
inline Findings WorthShowing(const Findings& findings) {
  return findings.Without(Rule::kMissingParent);
}

}  // namespace et
