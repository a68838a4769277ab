#pragma once

#include "et/builder/build_program.h"
#include "et/builder/builder.h"

namespace et {

// The steps of BuildProgram that merge a rank's other files into its program.

// Gives the nodes their exact floats, and storage ids that are never reused.
void AddNotedArguments(const Notes& notes, Builder& builder);

// Sources, times, switches, and the values of inputs.
void AddNotedFacts(const Notes& notes, Program& program);

// The job's streams and events, in the form in which a Kineto trace gives them.
DeviceActivity NotedActivity(const Notes& notes, const Program& program);

// Takes the Kineto trace out of `records`. One that is unreadable or of another process adds only
// its fault.
DeviceActivity AddKinetoFacts(RankRecords& records, Program& program);

// What the observer saved of integer inputs, and a finding for each Triton source that is missing.
void AddResources(const std::optional<std::filesystem::path>& folder, Program& program);

}  // namespace et
