#include "et/rules/job_analysis.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "et/base/parallel.h"
#include "et/base/text.h"
#include "et/match/hangs.h"
#include "et/match/hangs_ahead.h"
#include "et/match/like_ranks.h"
#include "et/match/noted_hangs.h"
#include "et/rules/job_rules.h"
#include "et/rules/note_rules.h"
#include "et/rules/rank_analysis.h"
#include "et/rules/shared_analyses.h"
#include "et/rules/trace_ranks.h"
#include "et/rules/work_rules.h"

namespace et {
namespace {

// What most ranks' records say, so that one damaged table does not outvote the rest.
int WorldSizeByRecords(const std::vector<RankSummary>& ranks) {
  std::map<int, int> votes;
  for (const RankSummary& rank : ranks) {
    if (const auto size = RecordedWorldSize(rank.comms)) {
      ++votes[*size];
    } else if (rank.history && rank.history->world_size > 1) {
      ++votes[rank.history->world_size];
    }
  }
  const auto count = static_cast<int>(ranks.size());
  if (votes.contains(count)) return count;
  if (!votes.empty()) {
    return std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; })->first;
  }
  std::vector<int> least;
  for (const RankSummary& rank : ranks) least.push_back(LeastWorldSize(rank.comms));
  std::ranges::sort(least);
  return std::max(least[least.size() / 2], count);
}

// A dry run starts no more ranks once one has failed.
bool MayLackRanks(const JobAnalysis& job, const JobOptions& options) {
  const auto has_failed = [](const RankSummary& rank) {
    return rank.is_dry_run && rank.findings.Has(Rule::kNoWholeStep);
  };
  return options.has_some_ranks || std::ranges::any_of(job.ranks, has_failed) ||
         std::ranges::all_of(job.ranks, &RankSummary::is_of_some_ranks);
}

Status PlaceLoneTrace(JobAnalysis& job, const JobOptions& options) {
  RankSummary& only = job.ranks.front();
  std::optional<int>& rank = job.paths.ranks.front().rank;
  if (rank >= job.world_size) {
    rank.reset();  // The number in the name is something else.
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

void PlaceTraces(JobAnalysis& job, const JobOptions& options) {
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
  // The names alone show gaps; the records also show ranks missing at the end.
  Findings by_name;
  for (const Finding& finding : job.paths.findings) {
    if (finding.rule != Rule::kMissingRank) by_name.Add(finding);
  }
  job.findings.Merge(by_name);
  if (job.paths.ranks.front().rank && !MayLackRanks(job, options)) {
    ReportMissingRanks(job.paths, job.world_size, job.findings);
  }
}

void GatherFindings(JobAnalysis& job, const JobOptions& options) {
  for (const RankSummary& rank : job.ranks) {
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

// A job that hangs is killed, so the disagreement that it hung on lies in files that are cut off.
void MatchCutOffFiles(JobAnalysis& job, const JobOptions& options) {
  const auto is_other_error = [](const Finding& finding) {
    return finding.severity() == Severity::kError && finding.rule != Rule::kCutOff;
  };
  if (job.is_partial || std::ranges::any_of(job.findings, is_other_error)) return;
  const std::vector<RankComms> comms = job.Comms();
  if (!CheckGivenGroups(options.groups, comms, job.world_size).ok()) return;
  std::vector<bool> is_whole;
  for (const RankSummary& rank : job.ranks) is_whole.push_back(rank.is_whole);
  // It comes first, since it is why they are cut off.
  Findings findings = MatchAsFarAsRecorded(comms, is_whole, options.groups);
  findings.Merge(job.findings);
  job.findings = findings;
}

// True if the notes show that the job hung. That comes first, since it is why the files end early.
bool ReportNotedHang(JobAnalysis& job, std::span<const CallHistory* const> histories) {
  const auto ended_early = [](const RankSummary& rank) {
    return !rank.is_whole ||
           (rank.history && std::ranges::any_of(rank.history->calls, &PastCall::has_failed));
  };
  if (histories.empty() || std::ranges::none_of(job.ranks, ended_early)) return false;
  const Histories all(histories);
  Findings findings;
  if (const std::optional<Finding> hang = FindNotedHang(all)) findings.Add(*hang);
  if (!job.findings.Has(Rule::kNoWholeStep) && findings.empty()) return false;
  CheckModuleOrder(all, findings);
  if (findings.empty()) return false;
  findings.Merge(job.findings);
  job.findings = findings;
  return true;
}

// Its ranks never met, so the calls of every step are held against each other here.
void ReportDryRunsHang(JobAnalysis& job) {
  const CallHistory left_out{.is_closed = true, .is_left_out = true};
  std::vector<const CallHistory*> histories(job.world_size, &left_out);
  for (const RankSummary& rank : job.ranks) {
    if (rank.history && rank.comms.rank < job.world_size) {
      histories[rank.comms.rank] = &*rank.history;
    }
  }
  if (const std::optional<Finding> hang = FindHangAhead(histories)) {
    Findings findings;
    findings.Add(*hang);
    findings.Merge(job.findings);
    job.findings = findings;
  }
}

// Gives every rank a summary and paths, or says why it cannot.
void AddLikeRanks(JobAnalysis& job, const JobOptions& options) {
  const std::vector<RankComms> recorded = job.Comms();
  std::vector<int> numbers;
  for (const RankComms& rank : recorded) numbers.push_back(rank.rank);
  FilledJob filled = FillWithLikeRanks(recorded, job.world_size, options.groups);
  job.findings.Merge(filled.findings);
  const std::string what =
      fmt::format("only {} of {} ranks {} recorded, {}", recorded.size(), job.world_size,
                  recorded.size() == 1 ? "was" : "were", FormatList(numbers));
  job.findings.Add(Rule::kRanksLeftOut, std::nullopt,
                   filled.match ? what + "; each other is taken to do as its like does"
                                : what +
                                      ", and they cannot stand for the others. Record one of "
                                      "each kind, such as each stage of a pipeline");
  if (!filled.match) return;
  std::vector<RankSummary> ranks;
  std::vector<RankPaths> paths;
  for (int rank = 0; rank < job.world_size; ++rank) {
    const std::size_t like = filled.likes[rank];
    RankSummary& summary = ranks.emplace_back(job.ranks[like]);
    summary.comms = std::move(filled.ranks[rank]);
    paths.emplace_back(job.paths.ranks[like]).rank = rank;
    if (numbers[like] == rank) continue;
    summary.like = numbers[like];
    summary.assumptions.clear();
    summary.history.reset();
  }
  job.ranks = std::move(ranks);
  job.paths.ranks = std::move(paths);
  job.match = std::move(filled.match);
}

Result<JobMatch> MatchRanks(std::span<const RankComms> comms, const JobAnalysis& job,
                            const JobOptions& options) {
  if (const Status fits = CheckGivenGroups(options.groups, comms, job.world_size); !fits.ok()) {
    return fits.error();
  }
  std::vector<RankComms> without_calls;
  if (options.plan.mode == Mode::kCompute) {
    // They will not run, so they need not match.
    for (const RankComms& rank : comms) without_calls.push_back({rank.rank, rank.groups});
    comms = without_calls;
  }
  return job.is_partial ? MatchAlone(comms.front(), job.world_size, options.groups)
                        : MatchJob(comms, options.groups);
}

}  // namespace

std::vector<RankComms> JobAnalysis::Comms() const {
  std::vector<RankComms> comms;
  comms.reserve(ranks.size());
  for (const RankSummary& rank : ranks) comms.push_back(rank.comms);
  return comms;
}

bool JobAnalysis::has_stand_ins() const {
  return std::ranges::any_of(ranks, [](const RankSummary& rank) { return rank.like.has_value(); });
}

Result<JobPaths> ChooseAmong(JobPaths paths, const JobOptions& options) {
  for (RankPaths& rank : paths.ranks) {
    rank.limits = options.limits;
    rank.salvages = options.salvages;
  }
  const std::string folder = paths.ranks.front().trace.parent_path().string();
  if (const Status settled = SettleRanks(paths); !settled.ok()) {
    return UsageError(fmt::format("{}: {}", folder, settled.error().message));
  }
  if (!options.rank) return paths;
  if (paths.ranks.size() > 1) {
    std::erase_if(paths.ranks, [&](const RankPaths& rank) { return rank.rank != options.rank; });
  }
  if (paths.ranks.size() != 1) {
    return UsageError(fmt::format("{} has {} for rank {}", folder,
                                  Counted(std::ssize(paths.ranks), "trace"), *options.rank));
  }
  return JobPaths{.ranks = std::move(paths.ranks)};
}

Result<JobPaths> ChooseTraces(const std::filesystem::path& path, const JobOptions& options) {
  Result<JobPaths> paths = FindJob(path);
  return paths.ok() ? ChooseAmong(*std::move(paths), options) : paths;
}

Result<JobAnalysis> CombineRanks(JobPaths paths, std::vector<RankSummary> ranks,
                                 const JobOptions& options) {
  JobAnalysis job{.paths = std::move(paths),
                  .world_size = WorldSizeByRecords(ranks),
                  .ranks = std::move(ranks)};
  if (job.ranks.size() > 1) {
    PlaceTraces(job, options);
  } else if (const Status placed = PlaceLoneTrace(job, options); !placed.ok()) {
    return placed.error();
  }
  GatherFindings(job, options);
  if (job.world_size > options.limits.ranks) {
    job.findings.Add(
        Rule::kLimitPassed, std::nullopt,
        LimitText("the job has more ranks", std::to_string(options.limits.ranks), "ranks"));
  }
  if (job.findings.Has(Rule::kLimitPassed)) return job;
  const std::vector<const CallHistory*> histories = HistoriesOf(job.ranks, job.world_size);
  if (std::ranges::all_of(job.ranks, &RankSummary::is_dry_run)) {
    if (!job.is_partial && options.plan.mode != Mode::kCompute) ReportDryRunsHang(job);
    if (job.findings.Has(Rule::kNoWholeStep) || job.findings.Has(Severity::kError)) return job;
  } else if (ReportNotedHang(job, histories)) {
    return job;
  }
  if (job.findings.Has(Severity::kError)) {
    MatchCutOffFiles(job, options);
    return job;
  }
  const auto has_only_notes = [](const RankPaths& rank) { return rank.notes == rank.trace; };
  if (std::ranges::any_of(job.paths.ranks, has_only_notes)) return job;
  CheckOrigins(job.ranks, job.findings);
  if (!job.is_partial && std::ssize(job.ranks) < job.world_size) {
    if (!job.findings.Has(Severity::kError)) AddLikeRanks(job, options);
    return job;
  }

  Result<JobMatch> match = MatchRanks(job.Comms(), job, options);
  if (!match.ok()) return match.error();
  if (!histories.empty() && options.plan.mode != Mode::kCompute) {
    match->findings = ExplainDisagreements(match->findings, histories);
    if (const std::optional<Finding> uneven = FindUnevenSteps(match->findings, histories)) {
      job.findings.Add(*uneven);
      return job;
    }
    if (match->is_runnable) CheckModuleOrder(Histories(histories), match->findings);
  }
  job.findings.Merge(match->findings);
  if (match->is_runnable) CheckComputeIsEven(job.ranks, job.findings);
  if (!match->ranks.empty()) job.match = *std::move(match);
  return job;
}

Result<JobAnalysis> AnalyzeJob(const std::filesystem::path& path, const JobOptions& options,
                               const ProgressCallback& on_progress, const PlanCallback& on_plan) {
  Result<JobPaths> paths = ChooseTraces(path, options);
  if (!paths.ok()) return paths.error();
  return AnalyzeTraces(*std::move(paths), options, on_progress, on_plan);
}

Result<JobAnalysis> AnalyzeTraces(JobPaths paths, const JobOptions& options,
                                  const ProgressCallback& on_progress, const PlanCallback& on_plan,
                                  const RankReader* read) {
  const std::size_t count = paths.ranks.size();
  std::vector<RankSummary> summaries(count);
  std::vector<std::optional<Error>> errors(count);
  SharedAnalyses shared(options.plan);
  std::mutex progress_lock;
  double done = 0;
  ParallelFor(count, [&](std::size_t index) {
    double own = 0;
    const auto report = [&](double share) {
      const std::scoped_lock lock(progress_lock);
      done += share - std::exchange(own, share);
      if (on_progress) on_progress(done / static_cast<double>(count));
    };
    const RankPaths& rank = paths.ranks[index];
    const bool reads_kineto = options.reads_kineto && rank.kineto;
    const auto summarize = [&]() -> Result<RankSummary> {
      if (count > 1 && read == nullptr && !on_plan && !reads_kineto) {
        return shared.Summarize(rank, report);
      }
      AssumedCatalog catalog;
      Result<RankAnalysis> analysis =
          read != nullptr ? (*read)(index) : AnalyzeRank(rank, options.plan, catalog, report);
      if (!analysis.ok()) return analysis.error();
      if (on_plan) on_plan(index, analysis->plan);
      if (reads_kineto && analysis->summary.is_whole) {
        CheckAgainstKineto(analysis->plan, *rank.kineto, rank.limits, analysis->summary);
      }
      return std::move(analysis->summary);
    };
    if (Result<RankSummary> summary = summarize(); summary.ok()) {
      summaries[index] = *std::move(summary);
    } else {
      errors[index] = summary.error();
    }
    report(1);
  });
  for (const std::optional<Error>& error : errors) {
    if (error) return *error;
  }
  return CombineRanks(std::move(paths), std::move(summaries), options);
}

}  // namespace et
