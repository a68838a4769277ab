#pragma once

#include "et/job/job.h"
#include "et/paths/job_paths.h"
#include "et/program/program.h"
#include "et/trace/reader.h"

namespace et {

// The only code that parses a recorded job's files.

// The traces to read: all those at `path`, or only the one that `options.rank` picks.
Result<JobPaths> ChooseTraces(const std::filesystem::path& path, const JobOptions& options);
Result<JobPaths> ChooseAmong(JobPaths paths, const JobOptions& options);

// Parses each of a rank's files once. It fails only if a Kineto trace that the options name is of
// no use; any other fault is a finding.
Result<std::shared_ptr<const Program>> LoadProgram(const RankPaths& paths,
                                                   const JobOptions& options,
                                                   const ProgressCallback& on_progress = {});

// For a rank's process, which must choose how to run before it reads its trace.
std::optional<Notes> LoadNotes(const RankPaths& paths, const Limits& limits);

}  // namespace et
