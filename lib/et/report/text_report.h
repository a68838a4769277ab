#pragma once

#include <string>
#include <vector>

#include "et/driver/rank_result.h"
#include "et/driver/request.h"
#include "et/plan/plan.h"
#include "et/rules/finding_lines.h"
#include "et/rules/job_analysis.h"

// Text for a terminal. Each function returns whole lines, and text from a trace has its control
// characters escaped.
namespace et {

// The FindingLines, followed by the remedy of each rule that is more severe than a warning.
std::string FindingsText(const Findings& findings, const Job* job);

std::string AccountText(const Account& account);  // Without a trailing newline.
std::string CommsText(const Job& job);
// Announces the steps, mode and ranks of a replay that runs in `processes` processes.
std::string ReplayHeading(const Job& job, const ReplayRequest& request, int processes);
std::string ReplayText(const std::vector<RankResult>& ranks);

std::string RuleText(const RuleInfo& rule);
std::string RuleListText();
std::string RulesMarkdown();  // docs/rules.md

}  // namespace et
