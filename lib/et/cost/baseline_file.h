#ifndef ET_COST_BASELINE_FILE_H_
#define ET_COST_BASELINE_FILE_H_

#include <filesystem>
#include <string>
#include <string_view>

#include "et/base/result.h"
#include "et/cost/job_summary.h"

// docs/formats.md describes the file. Every later release must read what this one writes.
namespace et {

std::string BaselineJson(const JobSummary& summary);

// These fail with a usage error that names the faulty key.
Result<JobSummary> ParseBaseline(std::string_view json);
Result<JobSummary> ReadBaseline(const std::filesystem::path& file);

}  // namespace et

#endif  // ET_COST_BASELINE_FILE_H_
