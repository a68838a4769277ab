#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "et/conformance/certificate.h"

namespace et {

// As the terminal shows it: "ok", "FAILED".
std::string_view Mark(CheckOutcome outcome);

// A line for each.
std::string NoticesText(const std::vector<std::string>& notices);
std::string AssumptionsText(const Assumptions& assumptions);

// "certified (replay)".
std::string VerdictText(const Certificate& certificate);
// One sentence, without a line's end.
std::string TotalsText(const Certificate& certificate);
// A line for each change, up to `most_details` of those that only explain the others.
std::string DifferenceText(const Difference& difference, std::size_t most_details);

std::string CheckLine(const CheckResult& check);
// What follows the checks' lines. It ends with the verdict, why, and what to do.
std::string SummaryText(const Certificate& certificate);
// One line for each job.
std::string VerdictRow(const Certificate& certificate);
// What follows those rows: why the first of the worst jobs is so, what to do, and their number.
std::string JobsSummaryText(const std::vector<Certificate>& certificates);

}  // namespace et
