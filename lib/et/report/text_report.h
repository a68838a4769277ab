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

// The FindingLines, and what to try for each rule above a warning.
std::string FindingsText(const Findings& findings, const Job* job);

std::string AccountText(const Account& account);  // One line, without its end.
std::string CommsText(const Job& job);
// What `processes` are about to replay.
std::string ReplayHeading(const Job& job, const ReplayRequest& request, int processes);
std::string ReplayText(const std::vector<RankResult>& ranks);

std::string RuleText(const RuleInfo& rule);
std::string RuleListText();
std::string RulesMarkdown();  // docs/rules.md

}  // namespace et
