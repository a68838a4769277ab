#ifndef ET_RULES_WORK_RULES_H_
#define ET_RULES_WORK_RULES_H_

#include <filesystem>
#include <string>

#include "et/base/assumption.h"
#include "et/base/finding.h"
#include "et/base/limits.h"
#include "et/plan/plan.h"
#include "et/rules/rank_summary.h"

namespace et {

// The WORK rules that need only the trace: what a replay of `plan` would leave out.
void CheckWork(const Plan& plan, Findings& findings);

// Holds the job's Kineto trace against `plan`. One that cannot be read shows nothing.
void CheckAgainstKineto(const Plan& plan, const std::filesystem::path& kineto, const Limits& limits,
                        RankSummary& summary);

// A finding of `rule` about a node that is stood in, with the advice that fits it.
Finding StandInFinding(Rule rule, const RankProgram& program, NodeIndex node, std::string message);

// What running `node` rests on, if it is code that is not the job's own.
void AddAssumptionOfCode(const Plan& plan, const Node& node, Assumptions& assumptions);

// Those about collectives and code that one rank's plan shows.
Assumptions AssumptionsOf(const Plan& plan);

}  // namespace et

#endif  // ET_RULES_WORK_RULES_H_
