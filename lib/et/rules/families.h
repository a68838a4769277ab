#pragma once

#include "et/comm/exchanges.h"
#include "et/job/job.h"
#include "et/replicas/rank_pairs.h"

namespace et {

// Declares the static rules, one .cc file per family. AnalyzeRank and CombineRanks call them.

// Rules for one rank. The caller adds the rank and source location to the findings.
void CheckOperators(const Plan& plan, Findings& findings);                      // operator_rules.cc
void CheckTensors(const Plan& plan, const Limits& limits, Findings& findings);  // tensor_rules.cc
// Runs only if the rank's files are complete and have no error.
void CheckCommunication(const Plan& plan, Findings& findings);  // comm_rules.cc

// Rules for a whole job, in job_rules.cc. CheckFiles runs before the ranks' calls are matched, and
// CheckRanks only if they match.
void CheckFiles(std::span<const RankDigest> ranks, Findings& findings);
// A dry run's ranks never wait for a large message, so this simulates the calls of all their steps.
void CheckDryRun(std::span<const RankDigest> ranks, const Exchanges& noted, Findings& findings);
void CheckRanks(const Job& job, Findings& findings);

// Rules for the calls in the ranks' notes, in comm_rules.cc.
void CheckModuleOrder(const Exchanges& noted, Findings& findings);
// Adds to a match's findings the source lines at which the ranks disagree, and the rank at fault.
Findings ExplainDisagreements(const Findings& findings, const Exchanges& noted);
// Returns a finding if all ranks exited and only their call counts differ. A skipped collective
// would have hung the job, so the recorded steps must end at different points, as with DDP join().
std::optional<Finding> FindUnevenSteps(const Findings& findings, const Exchanges& noted);

// The SYNC rules, in sync_rules.cc and drift_rules.cc. The ranks' calls must match.
void CheckReplicas(Job& job);
void CheckDrift(const TracedJob& job, Findings& findings);

// Reports a job that hung or stopped after its recorded step, in later_rules.cc.
void CheckLaterCalls(const Job& job, Findings& findings);

// Applies the WORK rules, which report the job's work that a replay of `plan` would leave out.
void CheckWork(const Plan& plan, RankDigest& digest);

// The signs of hidden kernels in nodes that the plan neither replays whole nor stands in.
std::vector<WorkEvidence> HiddenWorkOf(const Plan& plan);
// The long intervals in which the notes show the job computing outside any operator of the plan.
std::vector<WorkEvidence> MeasureGaps(const Plan& plan);
// The kernels and long intervals that the Kineto trace shows outside any operator of the plan.
std::vector<WorkEvidence> MeasureProfiledWork(const Plan& plan);

// A finding about a node that the replay cannot run, with advice for that kind of node.
Finding StandInFinding(Rule rule, const Program& program, NodeIndex node, std::string message);

// Counts an assumption if `node` is ATen operators replacing a fused kernel, or an Inductor kernel.
void AddAssumptionOfCode(const Plan& plan, const Node& node, Assumptions& assumptions);

// The assumptions about collectives and code that a replay of one rank's plan makes.
Assumptions AssumptionsOf(const Plan& plan);

}  // namespace et
