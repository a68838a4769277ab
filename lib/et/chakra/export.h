#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "et/cost/machine.h"
#include "et/cost/timeline.h"
#include "et/rules/job_analysis.h"

namespace et::chakra {

struct ExportRequest {
  std::filesystem::path prefix;
  // Durations are those of the first of these that is given, else the job's own, else estimates.
  std::vector<Timeline> replayed;  // For each rank.
  std::optional<Machine> machine;
  ProgressCallback on_progress;
};

// Counts are over all ranks, but that a call with an equivalent counts once.
struct Exported {
  int ranks = 0;
  std::filesystem::path group_file;
  std::map<std::string, std::int64_t> durations;  // Operators, by where theirs come from.
  std::int64_t calls = 0;
  std::int64_t views = 0;
  std::map<std::string, std::int64_t> equivalents;
  std::map<std::string, std::int64_t> stood_in;
};

// Writes PREFIX.<rank>.et and PREFIX.groups.json for a runnable job, which `options` gave.
Result<Exported> Export(const Job& job, const JobOptions& options, const ExportRequest& request);

std::string ToText(const Exported& exported, const std::filesystem::path& prefix);

}  // namespace et::chakra
