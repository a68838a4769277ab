#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "et/conformance/certificate.h"

namespace et {

// As the terminal shows it: "ok", "FAILED".
std::string_view Mark(CheckOutcome outcome);

// One line for each notice or assumption.
std::string NoticesText(const std::vector<std::string>& notices);
std::string AssumptionsText(const Assumptions& assumptions);

// "certified (replay)".
std::string VerdictText(const Certificate& certificate);
// One sentence, without a trailing newline.
std::string TotalsText(const Certificate& certificate);
// One line for each change. At most `most_details` changes with Effect::kChanged are shown.
std::string DifferenceText(const Difference& difference, std::size_t most_details);

std::string CheckLine(const CheckResult& check);
// Printed after the CheckLines: findings, totals, the reason, the remedy and the verdict.
std::string SummaryText(const Certificate& certificate);
// A job's line in the output of --recursive, followed by its notices.
std::string VerdictRow(const Certificate& certificate);
// Printed after the VerdictRows: the reason and remedy of the first job with the worst verdict, and
// how many jobs have that verdict.
std::string JobsSummaryText(const std::vector<Certificate>& certificates);

}  // namespace et
