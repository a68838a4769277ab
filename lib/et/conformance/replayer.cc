#include "et/conformance/replayer.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <thread>

#include "et/base/files.h"
#include "et/launch/child.h"
#include "et/results/wire.h"

namespace et {
namespace {

// Rank 0 leaves the results of all ranks in `folder`, or each rank that failed its own.
Result<std::vector<RankResult>> ReadResults(const std::filesystem::path& folder) {
  std::vector<RankResult> results;
  for (const std::filesystem::path& file : std::filesystem::directory_iterator(folder)) {
    if (!file.filename().string().starts_with("rank-")) {
      continue;  // The draft of a killed rank.
    }
    const Result<std::string> bytes = ReadFile(file);
    Result<std::vector<RankResult>> own = bytes.ok() ? DecodeResults(*bytes) : bytes.error();
    if (!own.ok()) return own;
    std::ranges::move(*own, std::back_inserter(results));
  }
  std::ranges::stable_sort(results, {}, &RankResult::rank);
  return results;
}

bool Broke(const RankResult& rank) {
  return rank.findings.Has(Rule::kCrash) || rank.findings.Has(Rule::kStall);
}

}  // namespace

Result<RunOutcome> ProgramReplayer::Run(const JobAnalysis& job, const std::filesystem::path& path,
                                        const ReplayOrder& order) {
  if (std::error_code ignored; !std::filesystem::exists(options_.program, ignored)) {
    return UsageError(options_.program +
                      " is missing, as in a build without LibTorch; use --level static");
  }
  std::vector<std::string> command = {
      options_.program,
      "--trace-path=" + std::filesystem::absolute(path).string(),
      fmt::format("--replay-mode={}", ToString(order.mode)),
      "--step=all",
      order.is_timed ? "--warmup-iter=2" : "--warmup-iter=0",
      order.is_timed ? "--iter=5" : "--iter=1",
      fmt::format("--timeout={}", std::chrono::duration<double>(options_.timeout).count())};
  if (!order.is_timed) command.emplace_back(order.probes ? "--probe" : "--verify");
  if (order.recycles) command.emplace_back("--recycle-storages");
  if (order.record_into) {
    command.insert(command.end(), {"--et", "--output-path=" + order.record_into->string()});
  }
  if (job.is_partial) command.push_back(fmt::format("--rank={}", job.ranks.front().comms.rank));
  command.insert(command.end(), options_.flags.begin(), options_.flags.end());
  if (!is_local() && !order.probes) return RunThroughLauncher(std::move(command));
  return RunLocalRanks(
      {.command = std::move(command),
       .processes = order.probes ? 1 : static_cast<int>(job.ranks.size()),
       .timeout = options_.timeout,
       .on_progress = options_.make_progress_bar ? options_.make_progress_bar() : nullptr});
}

Result<RunOutcome> ProgramReplayer::RunThroughLauncher(std::vector<std::string> command) const {
  // A cluster's nodes share the working folder, but not the temporary one.
  const Result<TemporaryFolder> folder = TemporaryFolder::Create(std::filesystem::current_path());
  if (!folder.ok()) return folder.error();
  command.push_back("--results=" + folder->path().string());
  // Only the user's launcher is read by the shell; paths follow as arguments and stay text.
  command.insert(command.begin(), {"/bin/sh", "-c", "exec " + options_.launcher + " \"$@\"", "sh"});
  const auto child = Child::Start(command, ProcessEnvironment(), std::nullopt);
  if (!child.ok()) return child.error();
  while ((*child)->is_running()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    (*child)->Poll();
  }
  Result<std::vector<RankResult>> ranks = ReadResults(folder->path());
  if (!ranks.ok()) return ranks.error();
  if (ranks->empty()) {
    return MachineError(fmt::format("`{}` ended with no results. It printed:\n{}",
                                    options_.launcher, (*child)->Output()));
  }
  // After a crash or a stall, what the other ranks say is only that they lost their peer.
  if (std::ranges::any_of(*ranks, Broke)) std::erase_if(*ranks, std::not_fn(Broke));
  return CombineResults(*std::move(ranks));
}

}  // namespace et
