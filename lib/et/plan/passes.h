#pragma once

#include "et/plan/plan.h"

// The passes of BuildPlan, in the order it runs them on a plan whose nodes are classified.
namespace et {

// Makes a step of each node that is work, and links each input to the value that it is.
void LinkDataflow(Plan& plan);

// Leaves each collective exactly one wait: the recorded one, unless a step uses or the allocator
// reuses one of its buffers sooner; at the latest, the end of the pass.
void PlaceWaits(Plan& plan);

// Keeps the steps of the plan's mode.
void FilterByMode(Plan& plan);

// With compute gone nothing ties one collective's buffers to another's, and sharing them would
// feed a reduction its own result. Gives each call storages of its own, of the sizes it states.
void GiveCallsFreshBuffers(Plan& plan);

// Finds what generated data must be like, from the operators that it reaches.
void DeriveDataNeeds(Plan& plan);

// For each step, its work in the job's Kineto trace; null if it launched nothing or is not there.
std::vector<const StreamUse*> FindStreamUses(const Plan& plan);

// Gives each step the stream that it had in the job, if the job used several and they are wanted.
void AssignStreams(Plan& plan);

// Makes streams wait for each other where the job's did, and wherever they share data or memory.
void PlaceStreamWaits(Plan& plan);

// Decides when values are supplied and released, and predicts the peak memory from that.
void AssignLifetimes(Plan& plan);

// The last passes, which also mend a finished plan whose steps or storages were changed.
void FinishPlan(Plan& plan);

}  // namespace et
