#include "et/conformance/replayer.h"

#include <fmt/format.h>

#include <thread>

#include "et/base/files.h"
#include "et/launch/child.h"
#include "et/results/wire.h"

namespace et {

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
  const std::filesystem::path results = folder->path() / "results";
  command.push_back("--results=" + results.string());
  // Only the user's launcher is read by the shell; paths follow as arguments and stay text.
  command.insert(command.begin(), {"/bin/sh", "-c", "exec " + options_.launcher + " \"$@\"", "sh"});
  const auto child = Child::Start(command, ProcessEnvironment(), std::nullopt);
  if (!child.ok()) return child.error();
  while ((*child)->is_running()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    (*child)->Poll();
  }
  const Result<std::string> bytes = ReadFile(results);
  if (!bytes.ok()) {
    return MachineError(fmt::format("`{}` ended with no results. It printed:\n{}",
                                    options_.launcher, (*child)->Output()));
  }
  Result<std::vector<RankResult>> ranks = DecodeResults(*bytes);
  if (!ranks.ok()) return ranks.error();
  return CombineResults(*std::move(ranks));
}

}  // namespace et
