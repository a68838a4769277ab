#include "et/driver/request.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "et/base/text.h"
#include "et/job/load.h"
#include "et/trace/notes.h"

namespace et {

Status SettleBackend(ReplayRequest& request) {
  using enum DeviceRequest::Kind;
  if (!IsOneOf(request.backend, {"gloo", "nccl"})) {
    if (request.backend.empty() || !request.job.plan.modules.empty()) return Ok();
    return UsageError(fmt::format(
        "--backend {} is not in {{gloo,nccl}}; name the module that registers it with --import",
        request.backend));
  }
  const auto kind = std::exchange(request.backend, "") == "gloo" ? kCpu : kGpu;
  if (request.device.kind != kAny && request.device.kind != kind) {
    return UsageError("Gloo runs on the CPU and NCCL on a GPU; ask for one of the two");
  }
  request.device.kind = kind;
  return Ok();
}

int ProcessCount(const Job& job, const ReplayRequest& request) {
  if (request.probes) return 1;
  const auto traces = static_cast<int>(job.ranks.size());
  return std::min(request.processes.value_or(request.shrinks ? 2 : traces), traces);
}

Result<JobPaths> TracesFor(const ReplayRequest& request, const Identity& identity) {
  Result<JobPaths> paths = ChooseTraces(request.path, request.job);
  if (!paths.ok()) return paths;
  if (request.shares_trace) return JobPaths{.ranks = {paths->ranks.front()}};
  const std::int64_t traces = std::ssize(paths->ranks);
  const std::optional<Notes> notes = traces < identity.world_size
                                         ? LoadNotes(paths->ranks.front(), request.job.limits)
                                         : std::nullopt;
  if (traces == identity.world_size || (traces > identity.world_size && request.shrinks) ||
      request.job.has_some_ranks ||
      (notes && notes->dry_run.is_of_some_ranks && paths->is_folder)) {
    return paths;
  }
  const char* const advice = traces > identity.world_size ? ", or use --auto-shrink or --local"
                             : traces == 1                ? ", or use --use-one-trace"
                                                          : "";
  return UsageError(
      fmt::format("the world size is {} (from {}), but {} holds {}; start one process for each{}",
                  identity.world_size, identity.launcher, request.path.string(),
                  Counted(traces, "trace"), advice));
}

Result<Job> ShareTrace(const RankPaths& paths, RankDigest digest, int least_ranks,
                       const JobOptions& options) {
  const int world_size = std::max(LeastWorldSize(digest.comms), least_ranks);
  digest.comms.collectives.EditEach([](Collective& call) { call.group.own_position.reset(); });
  JobPaths job{.ranks = std::vector(world_size, paths), .is_folder = true};
  for (int rank = 0; rank < world_size; ++rank) job.ranks[rank].rank = rank;
  return CombineRanks(std::move(job), std::vector(world_size, digest), options);
}

Result<EditedComms> CommsToRun(const Job& job, const ReplayRequest& request, int processes) {
  CommEdits edits = request.edits;
  if (request.shrinks && processes <= std::ssize(job.ranks)) {
    edits.world_size = processes;
  } else if (processes != std::ssize(job.ranks)) {
    return UsageError(
        fmt::format("the trace is of a job of {}, but the world size is {}; use --auto-shrink",
                    Counted(std::ssize(job.ranks), "rank"), processes));
  }
  return EditComms(job.Comms(), job.match.value_or(JobMatch()), edits);
}

bool NeedsPython(const ReplayRequest& request, const Identity& identity) {
  const PlanOptions& options = request.job.plan;
  if (!options.modules.empty()) return true;
  if (options.mode == Mode::kComm || request.counts_gpus) return false;
  const Result<JobPaths> paths = ChooseTraces(request.path, request.job);
  if (!paths.ok()) return false;
  const auto has_code = [&](const RankPaths& rank) {
    if (options.trusts_code && rank.resources) return true;
    const std::optional<Notes> notes = LoadNotes(rank, request.job.limits);
    const bool may_use_gpu = request.device.kind != DeviceRequest::Kind::kCpu;
    return notes && (!notes->graphs.empty() || (notes->has_python_kernels && may_use_gpu));
  };
  if (request.probes) return std::ranges::any_of(paths->ranks, has_code);
  const auto own = static_cast<std::size_t>(request.shares_trace ? 0 : identity.rank);
  const bool has_own =
      request.shares_trace ||
      (own < paths->ranks.size() && paths->ranks[own].rank.value_or(0) == identity.rank);
  return has_own ? has_code(paths->ranks[own]) : std::ranges::any_of(paths->ranks, has_code);
}

}  // namespace et
