#pragma once

#include "et/job/job.h"

namespace et {

// The WORK rules: what a replay of `plan` would leave out.
void CheckWork(const Plan& plan, RankDigest& digest);

// The long intervals in which the notes show the job computing outside any operator of the plan.
std::vector<WorkEvidence> MeasureGaps(const Plan& plan);
// The kernels and long intervals that the Kineto trace shows outside any operator of the plan.
std::vector<WorkEvidence> MeasureProfiledWork(const Plan& plan);

// A finding about a node that the replay cannot run, with advice for that kind of node.
Finding StandInFinding(Rule rule, const Program& program, NodeIndex node, std::string message);

// Counts an assumption if `node` runs substitutes for a fused kernel, or an Inductor kernel.
void AddAssumptionOfCode(const Plan& plan, const Node& node, Assumptions& assumptions);

// The assumptions about collectives and code that a replay of one rank's plan makes.
Assumptions AssumptionsOf(const Plan& plan);

}  // namespace et
