#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "et/base/finding.h"
#include "et/base/result.h"

namespace et {

struct ReduceOptions {
  std::optional<Rule> rule;  // The finding to keep; by default the most severe non-warning.
  int max_trials = 2000;
  // Checks the job at a path. It is called for the original, and then for each smaller candidate.
  std::function<Result<Findings>(const std::filesystem::path&)> findings_of;
};

struct ReducedFile {
  std::string name;
  std::int64_t nodes_before = 0;
  std::int64_t nodes_after = 0;
};

struct Reduced {
  Finding finding;  // As the reduced job gives it.
  std::vector<ReducedFile> files;
  int trials = 0;
  bool ran_out_of_trials = false;
};

// Writes the job at `path` into the new or empty folder `output`, with as few nodes as still give
// the finding: the same rule and subject, at the same ranks and nodes, with no new kind of error.
// The folder appears whole or not at all.
Result<Reduced> Reduce(const std::filesystem::path& path, const std::filesystem::path& output,
                       const ReduceOptions& options);

}  // namespace et
