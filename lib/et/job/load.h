#pragma once

#include "et/job/job.h"
#include "et/trace/reader.h"

namespace et {

// The only code that parses a recorded job's files.

// Returns the traces to read, each with its rank: all traces at `path` or in `paths`, or only the
// one that `options.rank` picks.
Result<JobPaths> ChooseTraces(const std::filesystem::path& path, const JobOptions& options);
Result<JobPaths> ChooseAmong(JobPaths paths, const JobOptions& options);

// Parses each of a rank's files once. Fails only if `options.kineto` has no usable trace of this
// recording. Any other fault becomes a finding.
Result<std::shared_ptr<const Program>> LoadProgram(const RankPaths& paths,
                                                   const JobOptions& options,
                                                   const ProgressCallback& on_progress = {});

// Reads only the recorder's notes, so that a rank can choose how to run before it parses its trace.
std::optional<Notes> LoadNotes(const RankPaths& paths, const Limits& limits);

}  // namespace et
