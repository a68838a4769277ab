#ifndef ET_TOOLS_JOB_READING_H_
#define ET_TOOLS_JOB_READING_H_

#include <filesystem>
#include <utility>

#include "et/chakra/job.h"

namespace et {

// ProfileJob, for Chakra files too.
inline Result<ProfiledJob> ProfileAnyJob(const std::filesystem::path& path,
                                         const JobOptions& options,
                                         const ProgressCallback& on_progress,
                                         const ProfileRequest& request) {
  std::optional<ChakraPaths> chakra = FindChakraFiles(path);
  return chakra ? chakra::ReadJob(*std::move(chakra), options, on_progress, request)
                : ProfileJob(path, options, on_progress, request);
}

inline Result<JobAnalysis> AnalyzeAnyJob(const std::filesystem::path& path,
                                         const JobOptions& options,
                                         const ProgressCallback& on_progress) {
  if (!FindChakraFiles(path)) return AnalyzeJob(path, options, on_progress);
  Result<ProfiledJob> job = ProfileAnyJob(path, options, on_progress, {});
  if (!job.ok()) return job.error();
  return std::move(job->analysis);
}

}  // namespace et

#endif  // ET_TOOLS_JOB_READING_H_
