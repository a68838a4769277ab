#pragma once

#include "et/job/job.h"

namespace et {

// The WORK rules: what a replay of `plan` would leave out.
void CheckWork(const Plan& plan, RankDigest& digest);

// Long stretches in which the job's notes show it computing outside any operator of the plan.
std::vector<WorkEvidence> MeasureGaps(const Plan& plan);
// The kernels and the long stretches that the job's Kineto trace has outside those operators.
std::vector<WorkEvidence> MeasureProfiledWork(const Plan& plan);

// A finding of `rule` about a node that is stood in, with the advice that fits it.
Finding StandInFinding(Rule rule, const Program& program, NodeIndex node, std::string message);

// What running `node` rests on, if it is code that is not the job's own.
void AddAssumptionOfCode(const Plan& plan, const Node& node, Assumptions& assumptions);

// The assumptions about collectives and code that one rank's plan shows.
Assumptions AssumptionsOf(const Plan& plan);

}  // namespace et
