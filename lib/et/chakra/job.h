#pragma once

#include "et/job/job.h"

namespace et::chakra {

// As AnalyzeJob, but `path` may hold Chakra files too.
Result<Job> AnalyzeAnyJob(const std::filesystem::path& path, const JobOptions& options,
                          const ProgressCallback& on_progress = {});

// Writes the communication calls of a runnable job into `folder`, as one execution trace per rank.
// Fails if they cannot be replayed in sequence without tags.
Status WriteCallsAsTraces(const Job& job, const std::filesystem::path& folder);

}  // namespace et::chakra
