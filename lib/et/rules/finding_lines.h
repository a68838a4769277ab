#pragma once

#include <string>
#include <vector>

#include "et/job/job.h"
#include "et/rules/job_analysis.h"

namespace et {

// Findings by falling severity, as "FILE: node N: error ID: message". One that differs only in
// its rank is shown once. `job` supplies the file names and may be null.
std::vector<std::string> FindingLines(const Findings& findings, const Job* job);

}  // namespace et
