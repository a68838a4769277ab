#ifndef ET_CONFORMANCE_MANY_JOBS_H_
#define ET_CONFORMANCE_MANY_JOBS_H_

#include <filesystem>
#include <vector>

#include "et/report/certificate.h"

namespace et {

// For --recursive, where `baselines` is a folder laid out like the jobs under `root`.

std::filesystem::path BaselineIn(const std::filesystem::path& baselines,
                                 const std::filesystem::path& root,
                                 const std::filesystem::path& job);

// PATH-005, for a job that could not be opened, so that it does not keep the others from a verdict.
Certificate UnreadJob(const std::filesystem::path& job, Level level, const Error& why);

// KIT-003, for each baseline whose job is not among `jobs`.
std::vector<Certificate> VanishedJobs(const std::filesystem::path& baselines,
                                      const std::filesystem::path& root,
                                      const std::vector<std::filesystem::path>& jobs, Level level);

}  // namespace et

#endif  // ET_CONFORMANCE_MANY_JOBS_H_
