#include <fmt/format.h>

#include "et/base/text.h"
#include "et/comm/checked_steps.h"
#include "et/comm/hangs.h"
#include "et/comm/unrecorded_ranks.h"
#include "et/rules/families.h"
#include "et/rules/job_analysis.h"

namespace et {
namespace {

// Returns the world size that the ranks recorded. If they disagree, takes the number of traces if
// any rank recorded that, else the most common size, so that one damaged table cannot decide.
int WorldSizeByRecords(const std::vector<RankDigest>& ranks) {
  std::map<int, int> votes;
  for (const RankDigest& rank : ranks) {
    if (const auto size = RecordedWorldSize(rank.comms)) {
      ++votes[*size];
    } else if (rank.history && rank.history->notes && rank.history->notes->world_size > 1) {
      ++votes[rank.history->notes->world_size];
    }
  }
  const auto count = static_cast<int>(ranks.size());
  if (votes.contains(count)) return count;
  if (!votes.empty()) {
    return std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; })->first;
  }
  std::vector<int> least;
  for (const RankDigest& rank : ranks) least.push_back(LeastWorldSize(rank.comms));
  std::ranges::sort(least);
  return std::max(least[least.size() / 2], count);
}

// Whether missing ranks are expected. For example, a dry run starts no more ranks once one fails.
bool MayLackRanks(const Job& job, const JobOptions& options) {
  const auto has_failed = [](const RankDigest& rank) {
    return rank.is_dry_run && rank.findings.Has(Rule::kNoWholeStep);
  };
  return options.has_some_ranks || std::ranges::any_of(job.ranks, has_failed) ||
         std::ranges::all_of(job.ranks, &DryRunFacts::is_of_some_ranks, &RankDigest::dry_run);
}

Status PlaceLoneTrace(Job& job, const JobOptions& options) {
  RankDigest& only = job.ranks.front();
  std::optional<int>& rank = job.paths.ranks.front().rank;
  if (rank >= job.world_size) {
    rank.reset();  // The number in the file name is not a rank.
  }
  if (const auto recorded = RecordedRank(only.comms)) rank = recorded;
  if (options.rank) rank = options.rank;
  only.comms.rank = rank.value_or(0);
  rank = only.comms.rank;
  if (only.comms.rank >= job.world_size) {
    if (RecordedWorldSize(only.comms)) {
      return UsageError(fmt::format("--rank {} is not in a job of {}", only.comms.rank,
                                    Counted(job.world_size, "rank")));
    }
    job.world_size = only.comms.rank + 1;
  }
  if (job.world_size == 1) return Ok();
  if (job.paths.is_folder || options.has_some_ranks) {
    if (!MayLackRanks(job, options)) ReportMissingRanks(job.paths, job.world_size, job.findings);
    return Ok();
  }
  job.is_partial = true;
  job.findings.Add(
      {.rule = Rule::kPartOfLargerJob,
       .place = {.rank = rank},
       .message = fmt::format("this is rank {} of a job of {}, so nothing was checked across ranks",
                              only.comms.rank, Counted(job.world_size, "rank"))});
  return Ok();
}

void PlaceTraces(Job& job, const JobOptions& options) {
  for (std::size_t i = 0; i < job.ranks.size(); ++i) {
    const int rank = job.ranks[i].comms.rank = job.paths.ranks[i].rank.value_or(0);
    if (rank < job.world_size || !RecordedWorldSize(job.ranks[i].comms)) continue;
    job.findings.Add(
        {.rule = Rule::kRankOutsideJob,
         .place = {.rank = rank},
         .message = fmt::format("{} is named as rank {}, but the traces describe a job of {}",
                                job.ranks[i].file, rank, Counted(job.world_size, "rank"))});
  }
  if (!job.findings.Has(Rule::kRankOutsideJob)) {
    job.world_size = std::max(job.world_size, job.ranks.back().comms.rank + 1);
  }
  // Recompute the missing ranks: file names show only gaps, while the world size shows the end too.
  job.findings.Merge(job.paths.findings.Without(Rule::kMissingRank));
  if (job.paths.ranks.front().rank && !MayLackRanks(job, options)) {
    ReportMissingRanks(job.paths, job.world_size, job.findings);
  }
}

void GatherFindings(Job& job, const JobOptions& options) {
  for (const RankDigest& rank : job.ranks) {
    Findings kept;
    for (Finding finding : rank.findings) {
      if (options.salvages && finding.rule == Rule::kCutOff && rank.account.nodes.total() > 0) {
        finding.rule = Rule::kSalvaged;
        finding.message += "; lost: all that followed";
      }
      kept.Add(std::move(finding));
    }
    job.findings.Merge(kept, rank.comms.rank);
  }
}

// The files of a job that has not finished its recorded step are unfinished, not damaged.
bool ReportStepInProgress(Job& job) {
  if (!job.paths.is_being_recorded) return false;
  const Findings others = job.findings.Where([](const Finding& finding) {
    return finding.rule != Rule::kCutOff && finding.rule != Rule::kEmptyFile &&
           finding.rule != Rule::kMissingRank && finding.rule != Rule::kNotesCutOff;
  });
  if (others.size() == job.findings.size()) return false;
  job.findings = others;
  job.findings.Prepend({.rule = Rule::kNoWholeStep,
                        .message = "the job is still running, and not every rank has finished "
                                   "writing its recorded step to this folder",
                        .advice = "Check again later."});
  return true;
}

// A hung job gets killed, so look for the mismatch that it hung on even in truncated traces.
void MatchCutOffFiles(Job& job, const JobOptions& options) {
  const auto is_other_error = [](const Finding& finding) {
    return finding.severity() == Severity::kError && finding.rule != Rule::kCutOff;
  };
  if (job.is_partial || std::ranges::any_of(job.findings, is_other_error)) return;
  const std::vector<CallLog> comms = job.Comms();
  if (!CheckGivenGroups(options.groups, comms, job.world_size).ok()) return;
  std::vector<bool> is_whole;
  for (const RankDigest& rank : job.ranks) is_whole.push_back(rank.is_whole);
  // List the mismatch first, because it explains why the traces are cut off.
  Findings findings = MatchAsFarAsRecorded(comms, is_whole, options.groups);
  findings.Merge(job.findings);
  job.findings = findings;
}

// The calls in each rank's notes. A rank without notes is marked as left out.
std::vector<CallLog> HistoriesOf(const Job& job) {
  std::vector<CallLog> logs(job.world_size, {.is_left_out = true});
  for (const RankDigest& rank : job.ranks) {
    if (rank.history && rank.comms.rank < job.world_size) logs[rank.comms.rank] = *rank.history;
  }
  UnrollCheckedSteps(logs);
  return logs;
}

// Returns true if the notes show a hang. Lists the hang first, as it is why the files end early.
bool ReportNotedHang(Job& job, const Exchanges& noted) {
  const auto ended_early = [](const RankDigest& rank) {
    return !rank.is_whole ||
           (rank.history && rank.history->notes &&
            std::ranges::any_of(rank.history->notes->calls, &NotedCall::has_failed));
  };
  if (std::ranges::none_of(job.ranks, ended_early)) return false;
  Findings findings;
  if (const std::optional<Finding> hang = FindNotedHang(noted)) findings.Add(*hang);
  if (!job.findings.Has(Rule::kNoWholeStep) && findings.empty()) return false;
  CheckModuleOrder(noted, findings);
  if (findings.empty()) return false;
  findings.Merge(job.findings);
  job.findings = findings;
  return true;
}

// Removes the ranks that a dry run ran without tracing, if others were traced. Their calls have
// been checked, and for all else they are like ranks that were not recorded.
bool SetAsideUntracedRanks(Job& job) {
  const auto count =
      std::ranges::count_if(job.ranks, &DryRunFacts::is_untraced, &RankDigest::dry_run);
  if (count == 0) return false;
  if (count == std::ssize(job.ranks)) {
    job.findings.Add(Rule::kRanksLeftOut, std::nullopt, "none of these ranks wrote a trace");
    return false;
  }
  std::vector<RankDigest> ranks;
  std::vector<RankPaths> paths;
  for (std::size_t at = 0; at < job.ranks.size(); ++at) {
    if (job.ranks[at].dry_run.is_untraced) continue;
    ranks.push_back(std::move(job.ranks[at]));
    paths.push_back(std::move(job.paths.ranks[at]));
  }
  job.ranks = std::move(ranks);
  job.paths.ranks = std::move(paths);
  job.ranks.front().assumptions[Assumption::kUntracedRanks][Counted(count, "rank")] = 0;
  return true;
}

// Copies a recorded rank's digest and paths to each unrecorded rank, or reports why it cannot.
void AddRanksLeftOut(Job& job, const JobOptions& options) {
  const std::vector<CallLog> recorded = job.Comms();
  std::vector<int> numbers;
  for (const CallLog& rank : recorded) numbers.push_back(rank.rank);
  FilledJob filled = AddUnrecordedRanks(recorded, job.world_size, options.groups);
  job.findings.Merge(filled.findings);
  const std::string what = fmt::format("only {} of {} {} recorded", ListRanks(numbers),
                                       job.world_size, recorded.size() == 1 ? "was" : "were");
  if (!job.has_untraced_ranks || (!filled.match && !options.is_only_checked)) {
    job.findings.Add(Rule::kRanksLeftOut, std::nullopt,
                     filled.match ? what + "; the others are assumed to do the same"
                                  : what +
                                        ", and the others do different work. Record one rank of "
                                        "each kind, such as each stage of a pipeline");
  }
  if (!filled.match) return;
  std::vector<RankDigest> ranks;
  std::vector<RankPaths> paths;
  for (int rank = 0; rank < job.world_size; ++rank) {
    const std::size_t original = filled.copied_from[rank];
    RankDigest& digest = ranks.emplace_back(job.ranks[original]);
    digest.comms = std::move(filled.ranks[rank]);
    paths.emplace_back(job.paths.ranks[original]).rank = rank;
    if (numbers[original] == rank) continue;
    digest.like = numbers[original];
    if (job.has_untraced_ranks) digest.file = fmt::format("rank-{}.notes", rank);
    digest.assumptions.clear();
    digest.history.reset();
  }
  job.ranks = std::move(ranks);
  job.paths.ranks = std::move(paths);
  job.match = std::move(filled.match);
}

Result<JobMatch> MatchRanks(std::span<const CallLog> comms, const Job& job,
                            const JobOptions& options) {
  if (const Status fits = CheckGivenGroups(options.groups, comms, job.world_size); !fits.ok()) {
    return fits.error();
  }
  std::vector<CallLog> without_calls;
  if (options.plan.mode == Mode::kCompute) {
    // A compute-only replay runs no collectives, so they need not match.
    for (const CallLog& rank : comms) without_calls.push_back({rank.rank, rank.groups});
    comms = without_calls;
  }
  return job.is_partial ? MatchAlone(comms.front(), job.world_size, options.groups)
                        : MatchJob(comms, options.groups);
}

}  // namespace

Result<Job> CombineRanks(JobPaths paths, std::vector<RankDigest> ranks, const JobOptions& options) {
  Job job{.paths = std::move(paths),
          .world_size = WorldSizeByRecords(ranks),
          .ranks = std::move(ranks)};
  if (job.ranks.size() > 1) {
    PlaceTraces(job, options);
  } else if (const Status placed = PlaceLoneTrace(job, options); !placed.ok()) {
    return placed.error();
  }
  GatherFindings(job, options);
  const bool is_in_step = ReportStepInProgress(job);
  for (const RankDigest& rank : job.ranks) {
    if (rank.dry_run.gpu_memory) job.gpu_memory[rank.comms.rank] = *rank.dry_run.gpu_memory;
  }
  if (job.world_size > options.limits.ranks) {
    job.findings.Add(
        Rule::kLimitPassed, std::nullopt,
        LimitText("the job has more ranks", std::to_string(options.limits.ranks), "ranks"));
  }
  if (job.findings.Has(Rule::kLimitPassed)) return job;
  job.is_for_gpus = std::ranges::any_of(job.ranks, [](const RankDigest& rank) {
    return rank.work != nullptr && rank.work->table.is_on_gpu;
  });
  const std::vector<CallLog> histories = HistoriesOf(job);
  const JobMatch noted_match = MatchByNames(histories);
  const Exchanges noted(histories, noted_match);
  const bool has_calls = options.plan.mode != Mode::kCompute;
  const bool has_all_notes = std::ssize(job.ranks) == job.world_size &&
                             std::ranges::none_of(histories, &CallLog::is_left_out);
  if (std::ranges::all_of(job.ranks, &RankDigest::is_dry_run)) {
    if (!job.is_partial && has_calls) CheckDryRun(job.ranks, noted, job.findings);
    if (job.findings.Has(Rule::kNoWholeStep) || job.findings.Has(Rule::kDryRunInDoubt) ||
        job.findings.Has(Rule::kMissingRank) || job.findings.Has(Severity::kError)) {
      return job;
    }
  } else if ((has_all_notes && ReportNotedHang(job, noted)) || is_in_step) {
    return job;
  }
  if (job.findings.Has(Severity::kError)) {
    MatchCutOffFiles(job, options);
    return job;
  }
  if (SetAsideUntracedRanks(job) && has_all_notes) {
    if (has_calls) CheckModuleOrder(noted, job.findings);
    job.has_untraced_ranks = true;
  }
  const auto has_only_notes = [](const RankPaths& rank) { return rank.notes == rank.trace; };
  if (std::ranges::any_of(job.paths.ranks, has_only_notes)) return job;
  CheckFiles(job.ranks, job.findings);
  if (!job.is_partial && std::ssize(job.ranks) < job.world_size) {
    if (!job.findings.Has(Severity::kError)) AddRanksLeftOut(job, options);
    return job;
  }

  Result<JobMatch> match = MatchRanks(job.Comms(), job, options);
  if (!match.ok()) return match.error();
  // The match puts all of a rank's calls in one order, which its threads did not have to keep.
  if (match->findings.Has(Rule::kDeadlock) &&
      std::ranges::any_of(job.ranks, &RankDigest::has_background_calls)) {
    match->findings = match->findings.Without(Rule::kDeadlock);
    match->findings.Add(
        Rule::kCallsOnThreads, std::nullopt,
        "a background thread issued collectives, and the ranks interleaved them "
        "differently with their other ones, so no deadlock can be shown or ruled out");
  }
  if (has_all_notes && has_calls) {
    match->findings = ExplainDisagreements(match->findings, noted);
    if (const std::optional<Finding> uneven = FindUnevenSteps(match->findings, noted)) {
      job.findings.Add(*uneven);
      return job;
    }
    if (match->is_runnable) CheckModuleOrder(noted, match->findings);
  }
  job.findings.Merge(match->findings);
  if (!match->ranks.empty()) job.match = *std::move(match);
  if (job.match && job.match->is_runnable) {
    CheckRanks(job, job.findings);
    if (job.is_runnable()) CheckReplicas(job);
    CheckLaterCalls(job, job.findings);
  }
  return job;
}

}  // namespace et
