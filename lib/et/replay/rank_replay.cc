#include "et/replay/rank_replay.h"

#include <fmt/format.h>
#include <malloc.h>
#include <torch/csrc/profiler/standalone/execution_trace_observer.h>

#include <chrono>
#include <utility>

#include "et/backend/emulated_backend.h"
#include "et/backend/gloo_backend.h"
#include "et/backend/rendezvous.h"
#include "et/base/numbers.h"
#include "et/base/text.h"
#include "et/launch/memory.h"
#include "et/match/shrink.h"
#include "et/plan/derived_plans.h"
#include "et/replay/executor.h"
#include "et/replay/prep_comms.h"
#include "et/results/wire.h"

namespace et {
namespace {

Findings LoadLibraries(const ReplayRequest& request) {
  Findings findings;
  for (const std::filesystem::path& library : request.libraries) {
    const Status loaded = LoadOperatorLibrary(library);
    if (!loaded.ok()) {
      findings.Add(Rule::kLibraryNotLoaded, std::nullopt, loaded.error().message, library.string());
    }
  }
  return findings;
}

// Records what runs during its life as an execution trace.
class Recording {
 public:
  explicit Recording(const std::filesystem::path& file) {
    std::error_code ignored;  // The observer reports it.
    std::filesystem::create_directories(file.parent_path(), ignored);
    is_on_ = torch::profiler::impl::addExecutionTraceObserver(file.string());
    if (is_on_) torch::profiler::impl::enableExecutionTraceObserver();
  }
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording() {
    if (is_on_) torch::profiler::impl::removeExecutionTraceObserver();
  }

  bool is_on() const { return is_on_; }

 private:
  bool is_on_ = false;
};

class RankSession {
 public:
  RankSession(const ReplayRequest& request, Rendezvous& rendezvous, Progress& progress)
      : request_(request),
        rendezvous_(rendezvous),
        progress_(progress),
        identity_(rendezvous.identity()) {}

  RankReplay Run() && {
    const Findings notices = LoadLibraries(request_);
    const Status status = Replay();
    RankResult& result = replay_.result;
    result.rank = rank_;
    Findings findings;
    findings.Merge(notices, rank_);
    findings.Merge(result.findings, rank_);
    result.findings = findings;
    if (!status.ok()) result.error = status.error();
    result.device = device_.Name();
    if (backend_ != nullptr) result.backend = backend_->Name();
    result.peak_bytes = PeakResidentBytes();
    // After a failure Gloo's threads may be stuck in a call, and destroying a group joins them.
    if (!result.finished) std::ignore = backend_.release();
    return std::move(replay_);
  }

 private:
  Status Replay() {
    Result<JobAnalysis> analysis = AnalyzeTogether();
    if (!analysis.ok()) return analysis.error();
    const JobAnalysis& job = replay_.job.emplace(*std::move(analysis));
    if (!job.is_runnable() || !job.match) return Ok();
    rank_ = job.ranks[identity_.rank].comms.rank;
    progress_.set_rank(rank_);
    JobMatch match = *job.match;
    if (identity_.world_size < std::ssize(job.ranks)) {
      ShrunkJob shrunk = Shrink(job.Comms(), match, identity_.world_size);
      match = MatchJob(shrunk.ranks);
      if (!match.is_runnable) {
        return TraceError("the shrunk job does not match: " + match.findings.begin()->message);
      }
      plan_ = ShrunkPlan(std::move(plan_), std::move(shrunk.ranks[rank_]), shrunk.kept[rank_]);
    }
    // A supervisor has added up its ranks already. Under a launcher, neighbours are taken to be
    // alike.
    const std::vector<Cost> costs(identity_.launcher.empty() ? 1 : identity_.local_size,
                                  plan_.cost);
    if (const auto shortage = CheckMemory(costs, AvailableMemory() + PeakResidentBytes())) {
      replay_.result.findings.Add(*shortage);
      return Ok();
    }
    const PreparedComms comms = PrepComms(plan_.comms.collectives, match, identity_.rank);
    if (std::ranges::any_of(match.ranks, [](const auto& calls) { return !calls.empty(); })) {
      progress_.BeginMeeting("creating process groups");
      backend_ = job.is_partial ? MakeEmulatedBackend() : MakeGlooBackend(rendezvous_);
      if (const Status created = backend_->CreateGroups(comms.groups); !created.ok()) {
        return MachineError(
            fmt::format("rank {} cannot create its groups: {}", rank_, created.error().message));
      }
    }
    return RunPasses(comms.calls);
  }

  // Reads this process's own trace; when shrinking, also its share of those that will not run.
  Result<std::vector<RankSummary>> ReadOwnTraces(const JobPaths& paths) {
    std::vector<RankSummary> summaries;
    for (std::size_t index = identity_.rank; index < paths.ranks.size();
         index += identity_.world_size) {
      progress_.Begin("reading " + paths.ranks[index].trace.filename().string());
      TorchCatalog catalog(device_);
      auto analysis = AnalyzeRank(paths.ranks[index], request_.job.plan, catalog,
                                  [&](double) { progress_.Tick(); });
      if (!analysis.ok()) return analysis.error();
      if (summaries.empty()) plan_ = std::move(analysis->plan);
      summaries.push_back(std::move(analysis->summary));
    }
    return summaries;
  }

  Result<JobAnalysis> AnalyzeTogether() {
    Result<JobPaths> paths = TracesFor(request_, identity_);
    if (!paths.ok()) return paths.error();
    const std::int64_t traces = std::ssize(paths->ranks);
    const Result<std::vector<RankSummary>> own = ReadOwnTraces(*paths);
    // An error is sent too, as nothing, so that no rank waits for one that has left.
    progress_.BeginMeeting("comparing collectives with the other ranks");
    const auto messages = rendezvous_.AllGather("read its trace", own.ok() ? Encode(*own) : "");
    if (!own.ok()) return own.error();
    if (!messages.ok()) return messages.error();
    std::vector<RankSummary> summaries(traces);
    for (std::size_t process = 0; process < messages->size(); ++process) {
      if ((*messages)[process].empty()) {
        return TraceError(fmt::format("rank {} could not plan its trace", process));
      }
      Result<std::vector<RankSummary>> theirs = DecodeSummaries((*messages)[process]);
      if (!theirs.ok()) return theirs.error();
      for (std::size_t i = 0; i < theirs->size(); ++i) {
        summaries.at(process + (i * messages->size())) = std::move((*theirs)[i]);
      }
    }
    return JudgeJob(*std::move(paths), std::move(summaries), request_.job);
  }

  // NOLINTBEGIN(concurrency-mt-unsafe): no other thread is allocating yet.
  void TuneAllocator() const {
    // With memory zeroed when it is allocated, what operators leave unwritten compares equal.
    if (request_.verifies) mallopt(M_PERTURB, 0xff);
    // Left alone, glibc keeps freed tensors of up to 32 MiB in its heap, and a large replay
    // outgrows its prediction by the holes between them.
    constexpr std::int64_t kLargeReplay = std::int64_t{4} << 30;
    if (plan_.cost.peak_bytes > kLargeReplay) mallopt(M_MMAP_THRESHOLD, 1 << 20);
  }
  // NOLINTEND(concurrency-mt-unsafe)

  Status RunPasses(std::span<const PreparedComm> calls) {
    TuneAllocator();
    Executor executor(plan_, {device_, progress_, backend_.get(), calls,
                              HashOf(request_.seed, rank_), request_.verifies});
    std::vector<double> iteration_ms;
    const int passes = request_.warmup_iterations + request_.iterations;
    Result<bool> is_sound = true;
    for (int pass = 0; pass < passes && is_sound.ok() && *is_sound; ++pass) {
      is_sound = RunPass(executor, pass, iteration_ms);
      progress_.set_share_done(static_cast<double>(pass + 1) / passes);
    }
    replay_.result = executor.Summarize();
    replay_.result.iteration_ms = std::move(iteration_ms);
    if (!is_sound.ok()) return is_sound.error();
    if (!*is_sound) return Ok();
    // A rank that closed its connections early would fail a peer that is still receiving.
    progress_.BeginMeeting("waiting for the other ranks to finish");
    Status status = rendezvous_.Barrier("finish its last pass");
    replay_.result.finished = status.ok();
    return status;
  }

  Result<bool> RunPass(Executor& executor, int pass, std::vector<double>& iteration_ms) {
    executor.Prepare();
    progress_.BeginMeeting("waiting for the other ranks to start a pass");
    if (const Status met = rendezvous_.Barrier(fmt::format("start pass {}", pass + 1)); !met.ok()) {
      return met.error();
    }
    std::optional<Recording> recording;
    if (request_.record_into && pass == request_.warmup_iterations) {
      const std::filesystem::path file = ReplayRecordingPath(*request_.record_into, rank_);
      if (!recording.emplace(file).is_on()) return MachineError("cannot write " + file.string());
    }
    const auto start = std::chrono::steady_clock::now();
    if (!executor.RunPass()) return false;
    const std::chrono::duration<double, std::milli> elapsed =
        std::chrono::steady_clock::now() - start;
    if (pass >= request_.warmup_iterations) iteration_ms.push_back(elapsed.count());
    return true;
  }

  const ReplayRequest& request_;
  Rendezvous& rendezvous_;
  Progress& progress_;
  const Identity& identity_;
  int rank_ = identity_.rank;  // In the job, which differs for one rank replayed alone.
  CpuDevice device_;
  Plan plan_;
  std::unique_ptr<CommBackend> backend_;
  RankReplay replay_;
};

RankResult Probe(Plan plan, const ReplayRequest& request, Device& device, Progress& progress) {
  RankResult result;
  if (const auto shortage = CheckMemory({&plan.cost, 1}, AvailableMemory())) {
    result.findings.Add(*shortage);
    return result;
  }
  Executor executor(plan, {.device = device, .progress = progress, .seed = request.seed});
  executor.Prepare();
  const bool finished = executor.RunPass();
  result = executor.Summarize();
  result.finished = finished;
  return result;
}

}  // namespace

Result<JobPaths> TracesFor(const ReplayRequest& request, const Identity& identity) {
  Result<JobPaths> paths = ChooseTraces(request.path, request.job);
  if (!paths.ok()) return paths;
  const std::int64_t traces = std::ssize(paths->ranks);
  if (traces == identity.world_size || (traces > identity.world_size && request.shrinks)) {
    return paths;
  }
  return UsageError(fmt::format(
      "the world size is {} (from {}), but {} holds {}; start one process for each{}",
      identity.world_size, identity.launcher, request.path.string(), Counted(traces, "trace"),
      traces > identity.world_size ? ", or use --auto-shrink or --local" : ""));
}

RankReplay ReplayRank(const ReplayRequest& request, Rendezvous& rendezvous, Progress& progress) {
  return RankSession(request, rendezvous, progress).Run();
}

std::vector<RankResult> ProbeJob(const ReplayRequest& request, Progress& progress) {
  const Result<JobPaths> paths = ChooseTraces(request.path, request.job);
  if (!paths.ok()) return {{.error = paths.error()}};
  const Findings notices = LoadLibraries(request);
  PlanOptions options = request.job.plan;
  options.mode = Mode::kCompute;
  CpuDevice device;
  TorchCatalog catalog(device);
  std::unordered_set<std::string> seen;
  std::vector<RankResult> results;
  for (const RankPaths& trace : paths->ranks) {
    const int rank =
        request.job.rank.value_or(paths->ranks.size() > 1 ? trace.rank.value_or(0) : 0);
    progress.set_rank(rank);
    progress.Begin("reading " + trace.trace.filename().string());
    Result<RankAnalysis> analysis = AnalyzeRank(trace, options, catalog);
    if (!analysis.ok()) return {{.error = analysis.error()}};
    RankResult& result = results.emplace_back(
        Probe(ProbePlan(std::move(analysis->plan), seen), request, device, progress));
    Findings findings = notices;
    findings.Merge(result.findings, rank);
    result.findings = findings;
    result.rank = rank;
    result.device = device.Name();
    progress.set_share_done(static_cast<double>(results.size()) /
                            static_cast<double>(paths->ranks.size()));
  }
  return results;
}

}  // namespace et
