#ifndef ET_RESULTS_KINETO_H_
#define ET_RESULTS_KINETO_H_

#include <filesystem>
#include <optional>

#include "et/base/byte_source.h"
#include "et/plan/plan.h"
#include "et/results/rank_result.h"

namespace et {

// `path` itself if it is a file; in a folder, the Kineto trace of `rank`, by what it says of
// itself, else by its name.
std::optional<std::filesystem::path> FindKinetoTrace(const std::filesystem::path& path, int rank);

// Reads the Kineto trace that was recorded with the plan's trace, and gives each operator of
// `timeline` its time in the job: that of the kernels it launched, in a job that launched any.
// Returns the time of the plan's steps in milliseconds, if the trace marks them.
Result<std::optional<double>> AddOriginalTimes(ByteSource& kineto, const Plan& plan,
                                               Timeline& timeline, const Limits& limits = {});

// Replaces a file by its gzipped form, named with .gz at the end.
Status GzipFile(const std::filesystem::path& file);

}  // namespace et

#endif  // ET_RESULTS_KINETO_H_
