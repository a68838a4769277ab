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
  std::string name;  // The trace's path relative to the job's folder.
  // True if the name says "rank", as in rank-3. A bare number may be a step or a process id.
  bool is_rank_spelled_out = false;
  std::optional<std::filesystem::path> notes;  // Equal to `trace` if the rank has only notes.
  bool is_alone = false;                       // True if this is the only trace being read.
};

struct JobPaths {
  std::vector<RankPaths> ranks;  // Never empty; in rising order of rank.
  bool is_folder = false;
  Findings findings;  // Missing or duplicate ranks, judged by the file names.
  // Describes the files that are not traces ("NAME is UTF-16 text"), keyed by the rank in the name.
  std::map<int, std::string> passed_over;
  // The Kineto traces in the job's folder or a sibling folder.
  std::vector<std::filesystem::path> kineto;
  bool is_being_recorded = false;  // True if a rank was still running when its files were found.
};

// The rank in a name such as rank-3.json, Rank03_et.json.gz, job_3.json or job.3.json.
std::optional<int> RankInFileName(std::string_view name);

// The parts of a path that are whole numbers, from last to first. Parts are separated by -_./
std::vector<std::int64_t> NumbersInName(std::string_view name);

// Sorts the traces by rank, pairs them with Kineto traces, and reports missing and duplicate ranks.
// Call it again after changing the ranks of `job`.
void ArrangeRanks(JobPaths& job);

// Finds the traces at `path`: a file, a folder of traces, or a folder with a subfolder for each
// rank or host. Fails with a usage error if there are none. An empty or unreadable file counts as a
// trace if it is named like one, so that it gets reported.
Result<JobPaths> FindJob(const std::filesystem::path& path);

// Returns, sorted, every non-hidden folder at or below `root` that holds an execution trace. So
// that no job is skipped silently, it also returns possible jobs that FindJob refuses: archives,
// broken links, and folders that cannot be listed or that hold Git LFS pointers.
std::vector<std::filesystem::path> FindJobFolders(const std::filesystem::path& root);

// Adds a missing-rank finding (PATH-001) if `job` lacks any rank below `world_size`.
void ReportMissingRanks(const JobPaths& job, int world_size, Findings& findings);

// The recorder puts each attempt of a restarted job in its own folder. Attempt 1 is in `folder`.
inline constexpr int kMostAttempts = 8;
std::filesystem::path AttemptFolder(const std::filesystem::path& folder, int attempt);
// Where the recorder keeps the hang mode's notes until a rank has recorded its step.
std::filesystem::path BeforeStepFolder(const std::filesystem::path& folder);

// The path of the execution trace that `rank` writes when its replay is itself recorded.
std::filesystem::path ReplayRecordingPath(const std::filesystem::path& output_folder, int rank);

// Returns the rank in a Kineto trace's "distributedInfo", or else the rank in its file name.
std::optional<int> RankOfKinetoTrace(const std::filesystem::path& file);

// Finds the Kineto trace of `rank`. If given, `named` is that file or a folder to search. Otherwise
// the search is beside the rank's execution trace.
std::optional<std::filesystem::path> KinetoTraceOf(
    const RankPaths& paths, int rank, const std::optional<std::filesystem::path>& named);

}  // namespace et
