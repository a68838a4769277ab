#pragma once

#include "et/job/job.h"

namespace et::chakra {

// As AnalyzeJob, but `path` may hold Chakra files too.
Result<Job> AnalyzeAnyJob(const std::filesystem::path& path, const JobOptions& options,
                          const ProgressCallback& on_progress = {});

// Writes the calls of a sound job into `folder`, as an execution trace for each rank. Fails if they
// cannot be issued in one order.
Status WriteCallsAsTraces(const Job& job, const std::filesystem::path& folder);

}  // namespace et::chakra
