#ifndef ET_CHAKRA_JOB_H_
#define ET_CHAKRA_JOB_H_

#include <filesystem>

#include "et/cost/job_profile.h"
#include "et/paths/chakra_paths.h"

namespace et::chakra {

// As ProfileJob.
Result<ProfiledJob> ReadJob(ChakraPaths paths, const JobOptions& options,
                            const ProgressCallback& on_progress, const ProfileRequest& request);

// Writes the calls of a sound job into `folder`, as an execution trace for each rank. Fails if they
// cannot be issued in one order.
Status WriteCallsAsTraces(const ChakraPaths& paths, const JobAnalysis& job,
                          const std::filesystem::path& folder);

}  // namespace et::chakra

#endif  // ET_CHAKRA_JOB_H_
