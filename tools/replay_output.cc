#include "replay_output.h"

#include <fmt/format.h>

#include <algorithm>
#include <iostream>

#include "command_line.h"
#include "et/base/files.h"
#include "et/base/text.h"
#include "et/paths/content.h"
#include "et/report/measurement_report.h"
#include "et/report/param_report.h"
#include "et/report/text_report.h"
#include "et/results/replay_config.h"
#include "et/results/verify_collectives.h"

namespace et {
namespace {

namespace fs = std::filesystem;

Status PrepareFolder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  return error ? MachineError(fmt::format("cannot create {}: {}", folder.string(), error.message()))
               : CheckWritable(folder / "file");
}

// Ranks that emulate their peers receive nothing to check.
Status CheckResults(const ReplayFlags& flags, const JobAnalysis& job,
                    const std::vector<RankResult>& ranks, Findings& findings) {
  if (job.is_partial) return UsageError("results cannot be checked with emulated peers");
  const Result<EditedComms> comms = CommsToRun(job, flags.request, static_cast<int>(ranks.size()));
  if (!comms.ok()) return comms.error();
  std::int64_t right = 0;
  for (const std::int64_t count : VerifyCollectives(comms->ranks, comms->match, ranks, findings)) {
    right += count;
  }
  std::cout << "Checked: " << Counted(right, "collective") << " gave the right result\n";
  return Ok();
}

void PrintFigures(const ReplayFlags& flags, const std::vector<RankResult>& ranks) {
  const RankResult& first = ranks.front();
  std::cout << ReplayText(ranks) << MeasurementsText(ranks);
  if (flags.report.debugs) std::cout << DebugText(first);
  if (flags.request.profiles_memory) std::cout << MemoryGrowthText(first);
  if (flags.front == Front::kEtReplay) std::cout << ParamReplayText(ranks);
  if (flags.front == Front::kCommReplay || flags.report.calls_in_batch > 0) {
    std::vector<Collective> calls;
    for (const ReplayedCall& call : first.calls) calls.push_back(call.collective);
    std::cout << HelloText(ranks) << MessageSizesText(calls)
              << CommPerformanceText(first, flags.report.calls_in_batch) << '\n';
  }
}

Status WriteFiles(const ReplayFlags& flags, const std::vector<RankResult>& ranks,
                  const Findings& findings) {
  const ReportFlags& report = flags.report;
  std::vector<std::pair<fs::path, std::string>> files;
  if (report.json) files.emplace_back(*report.json, MeasurementsJson(ranks, findings));
  if (const auto& profile = flags.request.profile) {
    files.emplace_back(profile->folder.parent_path() / "profiler_trace_summary_report.txt",
                       SummaryReportText(ranks));
  }
  if (const auto& config = report.config_to_update) {
    const Result<std::string> text =
        fs::exists(*config) ? ReadTextFile(*config) : std::string(kEmptyReplayConfig);
    if (!text.ok()) return text.error();
    files.emplace_back(*config, WithStandInsSkipped(*text, findings));
  }
  for (const auto& [file, text] : files) {
    if (Status written = WriteAtomically(file, text); !written.ok()) return written;
  }
  for (const RankResult& rank : ranks) {
    const auto holds_rank = [&](const auto& range) {
      return range.first <= rank.rank && rank.rank <= range.second;
    };
    if (!report.folder || rank.calls.empty() ||
        std::ranges::none_of(report.output_ranks, holds_rank)) {
      continue;
    }
    const fs::path folder = *report.folder / "replayed_trace";
    Status written = PrepareFolder(folder);
    if (written.ok()) {
      written = WriteAtomically(folder / fmt::format("replayedCommsPerf.rank-{}.json", rank.rank),
                                ReplayedCommsJson(rank));
    }
    if (!written.ok()) return written;
  }
  return Ok();
}

}  // namespace

int FailReplay(const Error& error) {
  if (Fail(error) == kExitUsage) return kExitUsage;
  std::cerr << "Replay failed.\n";
  return kExitFailed;
}

Status PrepareOutputs(const ReplayFlags& flags) {
  const ReplayRequest& request = flags.request;
  std::vector<fs::path> folders;
  if (flags.report.folder) folders.push_back(*flags.report.folder);
  if (request.record_into) {
    folders.push_back(ReplayRecordingPath(*request.record_into, 0).parent_path());
  }
  if (request.profile) folders.push_back(request.profile->folder);
  if (request.accuracy.save_into) folders.push_back(*request.accuracy.save_into);
  if (request.record_into) {
    const fs::path recordings = ReplayRecordingPath(*request.record_into, 0).parent_path();
    std::error_code ignored;
    if (fs::equivalent(recordings, request.path, ignored) ||
        fs::equivalent(recordings, fs::canonical(request.path, ignored).parent_path(), ignored)) {
      return UsageError(
          "--et would write over the traces being replayed; give another --output-path");
    }
  }
  for (const fs::path& folder : folders) {
    if (Status prepared = PrepareFolder(folder); !prepared.ok()) return prepared;
  }
  for (const std::optional<fs::path>& file : {flags.report.json, flags.report.config_to_update}) {
    if (Status writable = file ? CheckOutputPath(*file) : Ok(); !writable.ok()) return writable;
  }
  return Ok();
}

void Announce(const ReplayFlags& flags, const JobAnalysis& job, int processes) {
  const RankSummary& first = job.ranks.front();
  std::string part = first.profiler_steps.empty() ? "the whole trace" : "all steps";
  if (first.profiler_step) {
    const bool was_chosen = flags.request.job.plan.step.kind == StepChoice::Kind::kNumbered;
    part = fmt::format("step {}{}", *first.profiler_step,
                       was_chosen ? "" : " (the first whole one; --step chooses another)");
  }
  std::string ranks = Counted(job.world_size, "rank");
  if (job.is_partial) {
    ranks = fmt::format("rank {} of {} alone, with its peers emulated", first.comms.rank,
                        job.world_size);
  }
  if (processes < std::ssize(job.ranks)) ranks += fmt::format(" shrunk to {}", processes);
  std::cout << fmt::format("Replaying {} in {} mode on {}\n", part,
                           ToString(flags.request.job.plan.mode), ranks);
  if (!std::ranges::all_of(job.ranks, &RankSummary::is_whole)) {
    std::cout << "Salvaging: only the whole nodes of a cut-off file are replayed\n";
  }
  std::cout.flush();
}

int Refuse(const JobAnalysis& job) {
  std::cerr << FindingsText(job.findings, &job);
  return FailReplay(TraceError("nothing was replayed"));
}

int ReportDryRun(const ReplayFlags& flags, const JobAnalysis& job, int processes) {
  const Result<EditedComms> comms = CommsToRun(job, flags.request, processes);
  if (!comms.ok()) return FailReplay(comms.error());
  std::cout << "A dry run: nothing is sent\n" << MessageSizesText(comms->ranks.front().collectives);
  return kExitOk;
}

int Report(const ReplayFlags& flags, const JobAnalysis& job, const Result<RunOutcome>& outcome) {
  if (!outcome.ok()) return FailReplay(outcome.error());
  Findings findings;
  for (const Finding& finding : job.findings) {
    if (finding.rule != Rule::kPartOfLargerJob) {
      findings.Add(finding);  // Announce has said it.
    }
  }
  findings.Merge(outcome->findings);
  if (outcome->finished && flags.report.checks_results) {
    if (const Status checked = CheckResults(flags, job, outcome->ranks, findings); !checked.ok()) {
      return FailReplay(checked.error());
    }
  }
  (outcome->finished ? std::cout : std::cerr) << FindingsText(findings, &job);
  if (!outcome->finished) return FailReplay(TraceError("the replay failed"));
  WarnOfIdleSkips(flags.report.typed_skips, findings);
  PrintFigures(flags, outcome->ranks);
  if (const Status written = WriteFiles(flags, outcome->ranks, findings); !written.ok()) {
    return FailReplay(written.error());
  }
  if (findings.Has(Severity::kError)) {
    return FailReplay(TraceError("the replay ran to its end, but diverged"));
  }
  if (flags.request.accuracy.check_against) {
    std::cout << "[Data accuracy] every result matches the one saved\n";
  }
  std::cout << "Replay finished successfully.\n";
  return kExitOk;
}

}  // namespace et
