#include "et/driver/replay_job.h"

#include <filesystem>
#include <vector>

#include "et/base/files.h"
#include "et/base/numbers.h"
#include "et/driver/verify_collectives.h"
#include "et/launch/memory.h"

namespace et {

Status PrepareFolders(const ReplayRequest& request) {
  namespace fs = std::filesystem;
  std::vector<fs::path> folders;
  if (request.record_into) {
    const fs::path& recordings =
        folders.emplace_back(ReplayRecordingPath(*request.record_into, 0).parent_path());
    std::error_code ignored;
    if (fs::equivalent(recordings, request.path, ignored) ||
        fs::equivalent(recordings, fs::canonical(request.path, ignored).parent_path(), ignored)) {
      return UsageError(
          "--et would write over the traces being replayed; give another --output-path");
    }
  }
  if (request.profile) folders.push_back(request.profile->folder);
  if (request.accuracy.save_into) folders.push_back(*request.accuracy.save_into);
  for (const fs::path& folder : folders) {
    if (Status made = MakeWritableFolder(folder); !made.ok()) return made;
  }
  return Ok();
}

Result<Job> AnalyzeRequest(const ReplayRequest& request, const ProgressCallback& on_progress) {
  if (!request.shares_trace) return AnalyzeJob(request.path, request.job, on_progress);
  const Result<JobPaths> paths = TracesFor(request, {});
  if (!paths.ok()) return paths.error();
  Result<Job> one = AnalyzeJob(paths->ranks.front().trace, request.job, on_progress);
  if (!one.ok()) return one;
  return ShareTrace(paths->ranks.front(), one->ranks.front(), request.processes.value_or(1),
                    request.job);
}

Result<JobResult> ReplayJob(const Job& job, const ReplayRequest& request, Replayer& replayer,
                            const std::function<void(int)>& on_start) {
  const int processes = ProcessCount(job, request);
  const bool is_whole_job = processes == std::ssize(job.ranks);
  if (!is_whole_job && !request.shrinks && !request.probes) {
    return CommsToRun(job, request, processes).error();
  }
  if (is_whole_job) {
    std::vector<Cost> costs;
    for (const RankDigest& rank : job.ranks) costs.push_back(rank.cost);
    if (const auto shortage = CheckMemory(costs, AvailableMemory());
        shortage && UsesHostMemory(replayer, request.device, processes)) {
      JobResult refusal;
      refusal.findings.Add(*shortage);
      return refusal;
    }
  }
  if (on_start) on_start(processes);
  return CheckResults(job, request, replayer.Run(job, request));
}

Result<JobResult> CheckResults(const Job& job, const ReplayRequest& request,
                               Result<JobResult> result) {
  if (!result.ok() || !result->finished || !request.checks_results) return result;
  if (job.is_partial) return UsageError("results cannot be checked with emulated peers");
  if (result->findings.Has(Rule::kDeviceComputesNothing)) {
    return UsageError("results cannot be checked on a device that computes none");
  }
  const Result<EditedComms> comms =
      CommsToRun(job, request, static_cast<int>(result->ranks.size()));
  if (!comms.ok()) return comms.error();
  result->right_results =
      Sum(VerifyCollectives(comms->ranks, comms->match, result->ranks, result->findings));
  return result;
}

}  // namespace et
