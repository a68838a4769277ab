#include "et/replay/rank_replay.h"

#include <ATen/Parallel.h>
#include <fmt/format.h>
#include <malloc.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <limits>
#include <utility>

#include "et/backend/platform.h"
#include "et/backend/wrappers.h"
#include "et/base/numbers.h"
#include "et/base/parallel.h"
#include "et/compare/comparisons.h"
#include "et/driver/wire.h"
#include "et/job/load.h"
#include "et/launch/memory.h"
#include "et/paths/job_paths.h"
#include "et/plan/plan.h"
#include "et/replay/prep_comms.h"
#include "et/replay/rank_device.h"
#include "et/replay/saved_results.h"
#include "et/timing/job_comparison.h"
#include "et/timing/pace.h"

namespace et {
namespace {

Findings LoadOperators(const ReplayRequest& request, Progress& progress, PythonHost* python) {
  Findings findings;
  for (const std::string& module : request.job.plan.modules) {
    progress.BeginImport(module);
    const Status imported = python != nullptr
                                ? python->Import(module)
                                : UsageError("this et_replay has no Python; install it with pip");
    if (imported.ok()) continue;
    findings.Add(Rule::kModuleNotImported, std::nullopt,
                 fmt::format("the module {} is not imported: {}", module, imported.error().message),
                 module);
  }
  progress.Begin("loading libraries");
  for (const std::filesystem::path& library : request.libraries) {
    const Status loaded = LoadOperatorLibrary(library);
    if (!loaded.ok()) {
      findings.Add(Rule::kLibraryNotLoaded, std::nullopt, loaded.error().message, library.string());
    }
  }
  return findings;
}

std::string HostName() {
  std::array<char, 256> name = {};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

// Returns the job's host timing. Fails if a pause reaches `timeout`, as it would look like a stall.
Result<Pace> PaceWithin(const Plan& plan, std::chrono::milliseconds timeout) {
  Result<Pace> pace = FindPace(plan);
  if (!pace.ok()) return pace;
  // A page fault takes about a microsecond, so the count of faults serves as a time.
  const double longest_us =
      std::max(std::ranges::max(pace->beats, {}, &Pace::Beat::host_us).host_us, pace->page_faults);
  if (longest_us < std::chrono::duration<double, std::micro>(timeout).count()) return pace;
  return UsageError(fmt::format(
      "the job's pace has a pause of {:.3g} s, which would pass for a stall; raise --timeout",
      longest_us / 1e6));
}

Status StatusOf(const Result<bool>& result) { return result.ok() ? Ok() : result.error(); }

class RankSession {
 public:
  RankSession(const ReplayRequest& request, Rendezvous& rendezvous, Progress& progress,
              PythonHost* python)
      : request_(request),
        rendezvous_(rendezvous),
        progress_(progress),
        python_(python),
        identity_(rendezvous.identity()) {}

  RankReplay Run() && {
    notices_ = LoadOperators(request_, progress_, python_);
    const Status status = Replay();
    RankResult& result = replay_.result;
    result.rank = rank_;
    Findings findings;
    findings.Merge(notices_, rank_);
    findings.Merge(result.findings, rank_);
    result.findings = findings;
    if (!status.ok()) result.error = status.error();
    result.setup.host = HostName();
    result.setup.threads = at::get_num_threads();
    result.setup.local_rank = identity_.local_rank;
    if (platform_.device) {
      result.setup.device = platform_.device->Name();
      if (const auto memory = platform_.device->OwnMemory()) {
        result.memory.device = memory->peak;
        result.setup.max_connections = ProcessEnvironment()[kMaxConnectionsVariable];
      }
    }
    if (backend_ != nullptr) result.setup.backend = backend_->Name();
    result.memory.process = PeakResidentBytes();
    // Leak the backend after a failure, as destroying a Gloo group joins threads that may be stuck.
    // Leak it on a GPU too: destroying NCCL's groups needs all ranks, and exit frees them anyway.
    if (!result.finished || !platform_.gpu.empty()) std::ignore = backend_.release();
    return std::move(replay_);
  }

 private:
  Status Replay() {
    const auto start = std::chrono::steady_clock::now();
    if (Status opened = OpenDevicesTogether(); !opened.ok()) return opened;
    Result<Job> analysis = AnalyzeTogether();
    if (!analysis.ok()) return analysis.error();
    const Job& job = replay_.job.emplace(*std::move(analysis));
    if (!job.is_runnable()) return Ok();
    const Result<EditedComms> edited = CommsToRun(job, request_, identity_.world_size);
    if (!edited.ok()) return edited.error();
    const int index = identity_.rank;
    rank_ = job.ranks[index].comms.rank;
    progress_.set_rank(rank_);
    // An unrecorded rank copies a recorded one, chosen by the analysis, so read the trace again.
    if (job.has_unrecorded_ranks()) {
      if (const Result<RankDigest> own = ReadOwnTrace(job.paths.ranks[index], true); !own.ok()) {
        return own.error();
      }
    }
    const CommEdits& edits = request_.edits;
    if (plan_.options.mode != Mode::kCompute &&
        (request_.shrinks || job.ranks[index].like || edits.allowed || edits.most_calls > 0 ||
         edits.evens_splits)) {
      plan_ = ShrunkPlan(std::move(plan_), edited->ranks[index], edited->kept[index]);
    }
    if (RanOnGpu(plan_.nodes())) platform_.device->KeepHostTensors();
    if (const Result<bool> fits = FitsInMemory(); !fits.ok() || !*fits) return StatusOf(fits);
    std::optional<Pace> pace;
    if (request_.keeps_pace) {
      Result<Pace> found = PaceWithin(plan_, request_.timeout);
      if (!found.ok()) return UsageError(fmt::format("rank {}: {}", rank_, found.error().message));
      pace = *std::move(found);
    }
    PreparedComms comms = PrepComms(plan_.comms.collectives, edited->match, index);
    MarkBatches(edited->ranks, edited->match, index, comms.calls);
    MarkBlockingCalls(plan_, comms.calls);
    const std::chrono::duration<double, std::milli> planning =
        std::chrono::steady_clock::now() - start;
    if (std::ranges::any_of(edited->match.ranks,
                            [](const auto& calls) { return !calls.empty(); })) {
      if (Status connected = Connect(job, comms); !connected.ok()) return connected;
      // Check again, because NCCL has allocated its buffers.
      const Result<bool> fits = platform_.gpu.empty() ? true : FitsInMemory();
      if (!fits.ok() || !*fits) return StatusOf(fits);
    } else if (request_.accuracy.save_into || request_.accuracy.check_against) {
      return UsageError("no collective runs, so there are no results to save or check");
    }

    TuneAllocator();
    // No ExactShares if results are saved (they need the usual data) or emulated peers add nothing.
    const bool uses_exact_shares =
        plan_.options.mode == Mode::kComm && saved_results_ == nullptr && !job.is_partial;
    // Cached stand-in outputs can share memory, and so data, which would change the checksums.
    const bool prefills_stand_ins = !request_.verifies;
    RankResult& result = replay_.result;
    result = RunPasses(
        plan_,
        {*platform_.device, progress_, backend_.get(), comms.calls, HashOf(request_.seed, rank_),
         request_.verifies, uses_exact_shares,
         prefills_stand_ins ? SpareBytes(plan_, *platform_.device, identity_.local_size) : 0,
         python_, std::ranges::any_of(job.ranks, &RankDigest::has_added_code),
         pace ? &*pace : nullptr,
         /*captures_graphs=*/!request_.verifies && !request_.record_into},
        request_, rendezvous_, comms.groups, rank_);
    result.times.is_paced = request_.keeps_pace;
    result.times.core_wait_share = CoreTimes::Now().WaitingShareSince({});
    result.times.planning_ms = planning.count();
    for (const ReplayedCall& call : result.times.calls) {
      result.times.groups.try_emplace(call.group, comms.groups[call.group].members);
    }
    if (!result.finished) return Ok();
    if (NeedsTimes()) {
      result.times.original = AddJobTimes(plan_, result.times.timeline, !platform_.gpu.empty());
    }
    if (request_.compares_recording && request_.record_into) {
      progress_.Begin("reading its own recording");
      result.evidence.recording =
          CompareRecording(*plan_.program, result.evidence,
                           ReadTrace(
                               ReplayRecordingPath(*request_.record_into, rank_),
                               [&](double) { progress_.Tick(); }, request_.job.limits));
    }
    if (saved_results_ == nullptr) return Ok();
    result.findings.Merge(saved_results_->mismatches());
    return saved_results_->Save();
  }

  bool NeedsTimes() const { return !request_.verifies || request_.job.kineto; }

  Status OpenDevicesTogether() {
    progress_.BeginMeeting("opening its device with the other ranks");
    Result<Platform> platform = OpenPlatformTogether(request_.device, rendezvous_, notices_);
    if (!platform.ok()) return platform.error();
    platform_ = *std::move(platform);
    notices_.Merge(NoticesOf(platform_));
    return Ok();
  }

  // Whether every rank's plan fits in memory. If our parent process started the ranks, it has
  // checked their total. Under a launcher, each local rank is assumed to need as much as this one.
  // If any rank is short, all stop with its message, rather than only reporting a lost peer.
  Result<bool> FitsInMemory() {
    const auto shortage = FindShortage(plan_, *platform_.device,
                                       identity_.launcher.empty() ? 1 : identity_.local_size);
    progress_.BeginMeeting("comparing memory with the other ranks");
    const auto all = rendezvous_.AllGather("check its memory", shortage ? shortage->message : "");
    if (!all.ok()) return all.error();
    const auto first = std::ranges::find_if_not(*all, &std::string::empty);
    if (first == all->end()) return true;
    replay_.result.findings.Add(Rule::kTooLittleMemory, std::nullopt, *first);
    std::ignore = rendezvous_.Leave();
    return false;
  }

  Result<std::unique_ptr<CommBackend>> ChooseBackend(const Job& job, const PreparedComms& comms) {
    if (job.is_partial) return MakeEmulatedBackend();
    if (!request_.backend.empty()) {
      if (python_ == nullptr) return UsageError("--backend needs et_replay's Python package");
      return MakeImportedBackend(request_.backend, *python_, rendezvous_);
    }
    const Result<bool> needs_host =
        platform_.gpu.empty()
            ? true
            : NeedsHostBackend(plan_, comms.calls, *platform_.device, rendezvous_);
    if (!needs_host.ok()) return needs_host.error();
    return platform_.MakeBackend(rendezvous_, *needs_host);
  }

  Status Connect(const Job& job, const PreparedComms& comms) {
    progress_.BeginMeeting("creating process groups");
    Result<std::unique_ptr<CommBackend>> chosen = ChooseBackend(job, comms);
    if (!chosen.ok()) return chosen.error();
    backend_ = *std::move(chosen);
    // An imported backend is called through the dispatcher, so the observer already sees its calls.
    if (request_.record_into && request_.backend.empty()) {
      backend_ = MakeRecordedBackend(std::move(backend_));
    }
    if (request_.edits.blocks) backend_ = MakeBlockingBackend(std::move(backend_));
    if (request_.accuracy.save_into || request_.accuracy.check_against) {
      auto saved = std::make_unique<SavedResults>(std::move(backend_), request_.accuracy, rank_);
      saved_results_ = saved.get();
      backend_ = std::move(saved);
      if (Status loaded = saved_results_->Load(comms.calls); !loaded.ok()) return loaded;
    }
    if (const Status created = backend_->CreateGroups(comms.groups); !created.ok()) {
      return MachineError(
          fmt::format("rank {} cannot create its groups: {}", rank_, created.error().message));
    }
    return Ok();
  }

  Result<RankDigest> ReadOwnTrace(const RankPaths& rank, bool will_run) {
    progress_.Begin("reading " + rank.trace.filename().string());
    TorchCatalog catalog(*platform_.device);
    JobOptions options = request_.job;
    options.plan.uses_streams = will_run && platform_.device->queues_work();
    options.reads_kineto =
        will_run && (options.plan.uses_streams || request_.keeps_pace || NeedsTimes());
    auto analysis = AnalyzeRank(rank, options, catalog, [&](double) { progress_.Tick(); });
    if (!analysis.ok()) return analysis.error();
    if (will_run) plan_ = std::move(analysis->plan);
    return std::move(analysis->digest);
  }

  // Reads this process's trace. With fewer processes than traces, also reads its share of the rest.
  Result<std::vector<RankDigest>> ReadOwnTraces(const JobPaths& paths) {
    std::vector<RankDigest> digests;
    for (std::size_t index = request_.shares_trace ? 0 : identity_.rank; index < paths.ranks.size();
         index += identity_.world_size) {
      Result<RankDigest> digest = ReadOwnTrace(paths.ranks[index], digests.empty());
      if (!digest.ok()) return digest.error();
      digests.push_back(*std::move(digest));
    }
    return digests;
  }

  // Each process reads its traces. Rank 0 matches their collectives and sends the Job to the rest.
  Result<Job> AnalyzeTogether() {
    Result<JobPaths> paths = TracesFor(request_, identity_);
    if (!paths.ok()) return paths.error();
    const Result<std::vector<RankDigest>> own = ReadOwnTraces(*paths);
    // A rank that failed sends an empty message, so that no rank waits for it.
    progress_.BeginMeeting("comparing collectives with the other ranks");
    const auto digests = rendezvous_.Gather("read its trace", own.ok() ? Encode(*own) : "");
    if (!digests.ok()) return own.ok() ? digests.error() : own.error();
    const bool matches = identity_.rank == 0;
    Result<Job> job = matches ? Combine(*std::move(paths), *digests) : Job();
    const auto sent = rendezvous_.AllGather("read its trace",
                                            matches && identity_.world_size > 1 ? Encode(job) : "");
    if (!own.ok()) return own.error();
    if (!sent.ok()) return sent.error();
    return matches ? job : DecodeJob(sent->front());
  }

  Result<Job> Combine(JobPaths paths, const std::vector<std::string>& messages) const {
    std::vector<RankDigest> digests(paths.ranks.size());
    for (std::size_t process = 0; process < messages.size(); ++process) {
      if (messages[process].empty()) {
        return TraceError(fmt::format("rank {} could not plan its trace", process));
      }
      Result<std::vector<RankDigest>> theirs = DecodeDigests(messages[process]);
      if (!theirs.ok()) return theirs.error();
      if (request_.shares_trace) {
        return ShareTrace(paths.ranks.front(), theirs->front(), identity_.world_size, request_.job);
      }
      for (std::size_t i = 0; i < theirs->size(); ++i) {
        digests.at(process + (i * messages.size())) = std::move((*theirs)[i]);
      }
    }
    return CombineRanks(std::move(paths), std::move(digests), request_.job);
  }

  // NOLINTBEGIN(concurrency-mt-unsafe): no other thread is allocating yet.
  void TuneAllocator() const {
    if (request_.verifies) platform_.device->ZeroAllocations();
    // By default glibc keeps freed tensors of up to 32 MiB in its heap, and the holes between them
    // make a large replay exceed its predicted memory.
    const std::int64_t large = std::int64_t{plan_.options.recycle_storages ? 1 : 4} << 30;
    if (plan_.cost.peak_bytes > large) {
      mallopt(M_MMAP_THRESHOLD, 1 << 20);
    } else if (plan_.options.recycle_storages) {
      PackHostAllocations(2 * large);
    } else {
      // glibc trims its heap at unpredictable times, and the page faults that follow can make a
      // pass a third slower.
      mallopt(M_MMAP_THRESHOLD, 32 << 20);
      mallopt(M_TRIM_THRESHOLD, std::numeric_limits<int>::max());
    }
  }
  // NOLINTEND(concurrency-mt-unsafe)

  const ReplayRequest& request_;
  Rendezvous& rendezvous_;
  Progress& progress_;
  PythonHost* python_;
  const Identity& identity_;
  // The rank in the recorded job. It differs from `identity_.rank` if one rank is replayed alone.
  int rank_ = identity_.rank;
  Findings notices_;
  Platform platform_;
  Plan plan_;
  std::unique_ptr<CommBackend> backend_;
  SavedResults* saved_results_ = nullptr;  // The backend, if results are saved or checked.
  RankReplay replay_;
};

RankResult Probe(const Plan& plan, const ReplayRequest& request, Device& device, Progress& progress,
                 PythonHost* python) {
  RankResult result;
  if (RanOnGpu(plan.nodes())) device.KeepHostTensors();
  if (const auto shortage = FindShortage(plan, device, 1)) {
    result.findings.Add(*shortage);
    return result;
  }
  Executor executor(
      plan, {.device = device, .progress = progress, .seed = request.seed, .python = python});
  executor.Prepare();
  const bool finished = executor.RunPass();
  result = executor.Summarize();
  result.finished = finished;
  return result;
}

}  // namespace

RankReplay ReplayRank(const ReplayRequest& request, Rendezvous& rendezvous, Progress& progress,
                      PythonHost* python) {
  return RankSession(request, rendezvous, progress, python).Run();
}

std::vector<RankResult> ProbeJob(const ReplayRequest& request, Progress& progress,
                                 PythonHost* python) {
  if (request.counts_gpus) {
    const Result<int> gpus = CountGpus();
    return {{.finished = true, .setup = {.gpus = gpus.ok() ? *gpus : 0}}};
  }
  const Result<JobPaths> paths = ChooseTraces(request.path, request.job);
  if (!paths.ok()) return {{.error = paths.error()}};
  Findings notices = LoadOperators(request, progress, python);
  JobOptions options = request.job;
  options.plan.mode = Mode::kCompute;
  const Result<Platform> platform = OpenPlatform(request.device, 0);
  if (!platform.ok()) return {{.error = platform.error()}};
  Device& device = *platform->device;
  notices.Merge(NoticesOf(*platform));
  device.ZeroAllocations();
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
        Probe(ProbePlan(std::move(analysis->plan), seen), request, device, progress, python));
    Findings findings = notices;
    findings.Merge(result.findings, rank);
    result.findings = findings;
    result.rank = rank;
    result.setup.device = device.Name();
    progress.set_share_done(static_cast<double>(results.size()) /
                            static_cast<double>(paths->ranks.size()));
  }
  return results;
}

}  // namespace et
