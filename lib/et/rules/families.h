#pragma once

#include "et/comm/exchanges.h"
#include "et/job/job.h"

namespace et {

// The static rules, in a file for each family. job_analysis.cc calls each of these once.

// For one rank. The findings get their rank and their source afterwards.
void CheckOperators(const Plan& plan, Findings& findings);                      // operator_rules.cc
void CheckTensors(const Plan& plan, const Limits& limits, Findings& findings);  // tensor_rules.cc
// This one runs only if the rank's files are whole and have no error.
void CheckCommunication(const Plan& plan, Findings& findings);  // comm_rules.cc

// For a job, in job_rules.cc. The first runs before its ranks are matched, and the second only if
// they agree.
void CheckFiles(const Job& job, Findings& findings);
void CheckRanks(const Job& job, Findings& findings);

// For the calls in the ranks' notes, in comm_rules.cc.
void CheckModuleOrder(const Exchanges& noted, Findings& findings);
// Rewrites the match's findings to say at which lines the ranks disagree, and who is at fault.
Findings ExplainDisagreements(const Findings& findings, const Exchanges& noted);
// A call that lacks a member would have stopped the job. So if all ranks exited and only their
// numbers of calls differ, their steps ended at different places, as in DDP's join().
std::optional<Finding> FindUnevenSteps(const Findings& findings, const Exchanges& noted);

}  // namespace et
