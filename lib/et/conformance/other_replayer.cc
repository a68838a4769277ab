#include "et/conformance/runs.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <thread>
#include <utility>

#include "et/base/files.h"
#include "et/base/text.h"
#include "et/job/load.h"
#include "et/launch/child.h"

namespace et {
namespace {

// Quotes `text` only if it needs quoting, so that a plain path also works inside the user's quotes.
std::string AsShellWord(const std::string& text) {
  const auto is_plain = [](unsigned char each) {
    return std::isalnum(each) != 0 ||
           Contains("/._-+=,:@", std::string(1, static_cast<char>(each)));
  };
  if (std::ranges::all_of(text, is_plain)) return text;
  std::string word = "'";
  for (const char each : text) word += each == '\'' ? "'\\''" : std::string(1, each);
  return word + "'";
}

std::string FillIn(std::string_view command, const std::string& trace, const std::string& out) {
  std::string filled;
  while (!command.empty()) {
    const std::string_view mark = command.starts_with("{trace}") ? "{trace}" : "{out}";
    const bool is_mark = command.starts_with(mark);
    filled +=
        is_mark ? AsShellWord(mark == "{out}" ? out : trace) : std::string(1, command.front());
    command.remove_prefix(is_mark ? mark.size() : 1);
  }
  return filled;
}

std::string LastLineOf(std::string_view output) {
  output = output.substr(0, output.find_last_not_of(" \r\n") + 1);
  const std::string_view line = output.substr(output.rfind('\n') + 1).substr(0, 400);
  return line.empty() ? "" : fmt::format("; it last printed: {}", line);
}

// Returns why the command failed, or an empty string if it succeeded.
Result<std::string> RunShellCommand(const std::string& command, std::chrono::milliseconds timeout) {
  const auto child = Child::Start({"/bin/sh", "-c", command}, ProcessEnvironment(), std::nullopt);
  if (!child.ok()) return child.error();
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  for (; (*child)->is_running(); (*child)->Poll()) {
    if (std::chrono::steady_clock::now() > deadline) {
      (*child)->KillWithDescendants();
      return "did not end within --timeout" + LastLineOf((*child)->Output());
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  const int status = (*child)->shell_status();
  if (status == 126 || status == 127) {
    return UsageError("--replayer cannot be started" + LastLineOf((*child)->Output()));
  }
  return status == 0
             ? ""
             : fmt::format("ended with status {}{}", status, LastLineOf((*child)->Output()));
}

std::map<int, RankPaths> FindRecordings(const std::filesystem::path& out,
                                        const JobOptions& options) {
  std::map<int, RankPaths> ranks;
  for (const std::filesystem::path& folder : FindJobFolders(out)) {
    const Result<JobPaths> job = ChooseTraces(folder, {.limits = options.limits});
    if (!job.ok()) continue;
    for (const RankPaths& rank : job->ranks) ranks.emplace(rank.rank.value_or(0), rank);
  }
  return ranks;
}

// Compares `replay` with the whole job and with its first whole step, and returns the closer match.
Result<ReplayComparison> CompareRank(const RankPaths& paths, JobOptions options, const Plan& replay,
                                     bool& is_of_one_step) {
  AssumedCatalog catalog;
  const Result<RankAnalysis> job = AnalyzeRank(paths, options, catalog);
  if (!job.ok()) return job.error();
  const ReplayComparison whole = CompareReplay(job->plan, replay);
  if (whole.differences == 0 || job->digest.profiler_steps.size() < 2) return whole;
  options.plan.step.kind = StepChoice::Kind::kFirstWhole;
  const Result<Plan> step = BuildPlan(job->plan.program, options.plan, catalog);
  if (!step.ok()) return whole;
  const ReplayComparison one = CompareReplay(*step, replay);
  if (one.differences >= whole.differences) return whole;
  is_of_one_step = true;
  return one;
}

}  // namespace

Result<Judgement> JudgeReplayer(const std::string& command, const std::filesystem::path& path,
                                const Job& job, const JobOptions& options,
                                std::chrono::milliseconds timeout) {
  const Result<TemporaryFolder> scratch = TemporaryFolder::Create();
  if (!scratch.ok()) return scratch.error();
  const std::filesystem::path out = scratch->path() / "out";
  std::filesystem::create_directory(out);
  std::filesystem::path trace = std::filesystem::absolute(path);
  // {trace} may be inside the user's quotes, so a path that needs quoting is replaced by a symlink.
  if (AsShellWord(trace) != trace) {
    const std::filesystem::path link = scratch->path() / "trace";
    std::filesystem::create_symlink(std::exchange(trace, link), link);
  }
  const Result<std::string> failure = RunShellCommand(FillIn(command, trace, out), timeout);
  if (!failure.ok()) return failure.error();
  Judgement judgement;
  const auto fail = [&](std::optional<int> rank, const std::string& what) {
    judgement.failures.Add({.rule = Rule::kReplayerFailed,
                            .place = {.rank = rank},
                            .message = "the replayer " + what});
    judgement.ranks.clear();
    return judgement;
  };
  if (!failure->empty()) return fail(std::nullopt, *failure);
  const std::map<int, RankPaths> recordings = FindRecordings(out, options);
  for (std::size_t index = 0; index < job.ranks.size(); ++index) {
    const int rank = job.ranks[index].comms.rank;
    const auto own = job.ranks.size() == 1 ? recordings.begin() : recordings.find(rank);
    if (own == recordings.end()) return fail(rank, "left no execution trace of this rank in {out}");
    AssumedCatalog catalog;
    const Result<RankAnalysis> replay =
        AnalyzeRank(own->second, {.limits = options.limits}, catalog);
    if (!replay.ok()) return replay.error();
    const Findings& faults = replay->digest.findings;
    if (!replay->digest.is_whole) {
      return fail(rank, "left a trace that cannot be read" +
                            (faults.empty() ? "" : ": " + faults.begin()->message));
    }
    Result<ReplayComparison> comparison =
        CompareRank(job.paths.ranks[index], options, replay->plan, judgement.is_of_one_step);
    if (!comparison.ok()) return comparison.error();
    judgement.ranks.push_back(*std::move(comparison));
  }
  return judgement;
}

}  // namespace et
