#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "et/base/finding.h"
#include "et/base/result.h"

namespace et {

struct RankPaths {
  std::optional<int> rank;  // From the name of the file or its folder.
  std::filesystem::path trace;
  std::optional<std::filesystem::path> resources;
  std::optional<std::filesystem::path> kineto;
  std::string name;                            // Within the job's folder.
  bool is_rank_spelled_out = false;            // As rank-N. Any other number may be something else.
  std::optional<std::filesystem::path> notes;  // The same as `trace` where they stand alone.
  bool is_alone = false;                       // It is the only trace that is read.
};

struct JobPaths {
  std::vector<RankPaths> ranks;  // Never empty; in rising order of rank.
  bool is_folder = false;
  Findings findings;  // Ranks that are missing or doubled, as far as the names show.
  std::map<int, std::string> passed_over;     // By the rank in its name: "NAME is UTF-16 text".
  std::vector<std::filesystem::path> kineto;  // In the folder, or in the one beside it.
};

// The rank in a name such as rank-3.json, Rank03_et.json.gz, job_3.json or job.3.json.
std::optional<int> RankInFileName(std::string_view name);

// Every number that stands alone in a name, or in the folders before it, from the last to the
// first.
std::vector<std::int64_t> NumbersInName(std::string_view name);

// Sorts the traces, pairs them with Kineto's, and reports missing and doubled ranks. For a job
// whose ranks have been changed.
void ArrangeRanks(JobPaths& job);

// The traces at `path`: a file, a folder of them, or a folder with a subfolder for each rank or
// host.
// Fails with a usage error if there is none. A file
// that is empty or unreadable counts as a trace if it is named like one, so that it is reported.
Result<JobPaths> FindJob(const std::filesystem::path& path);

// Every folder at or below `root` that holds an execution trace, sorted; hidden ones are left out.
// So that no job is passed over in silence, also what may be one but that FindJob refuses: an
// archive, a broken link, or a folder that cannot be listed or holds Git LFS pointers.
std::vector<std::filesystem::path> FindJobFolders(const std::filesystem::path& root);

// PATH-001 for each rank below `world_size` that `job` lacks.
void ReportMissingRanks(const JobPaths& job, int world_size, Findings& findings);

// Where the recorder puts each attempt of a job that is restarted. The first is in `folder` itself.
inline constexpr int kMostAttempts = 8;
std::filesystem::path AttemptFolder(const std::filesystem::path& folder, int attempt);

// Where the recording of a replay goes.
std::filesystem::path ReplayRecordingPath(const std::filesystem::path& output_folder, int rank);

}  // namespace et
