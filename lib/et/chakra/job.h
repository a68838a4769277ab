#pragma once

#include "et/job/job.h"
#include "et/trace/reader.h"

namespace et::chakra {

// Like AnalyzeJob, but accepts Chakra files at `path` as well as execution traces.
Result<Job> AnalyzeAnyJob(const std::filesystem::path& path, const JobOptions& options,
                          const ProgressCallback& on_progress = {});

// Writes the communication calls of a runnable job into `folder`, as one execution trace per rank.
// Fails if the calls would not match up when issued in sequence and without their tags.
Status WriteCallsAsTraces(const Job& job, const std::filesystem::path& folder);

}  // namespace et::chakra
