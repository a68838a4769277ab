#include "et/param/outputs.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <utility>

#include "et/base/files.h"
#include "et/driver/replay_job.h"
#include "et/param/command.h"
#include "et/paths/content.h"
#include "et/report/json_report.h"
#include "et/report/text_report.h"

namespace et {

namespace fs = std::filesystem;

Status PrepareOutputs(const ReplayCommand& command) {
  const ReplayOutputs& report = command.report;
  if (Status made = report.folder ? MakeWritableFolder(*report.folder) : Ok(); !made.ok()) {
    return made;
  }
  if (Status made = PrepareFolders(command.request); !made.ok()) return made;
  for (const std::optional<fs::path>& file : {report.json, report.config_to_update}) {
    if (Status writable = file ? CheckOutputPath(*file) : Ok(); !writable.ok()) return writable;
  }
  return Ok();
}

std::string FiguresText(const ReplayCommand& command, const std::vector<RankResult>& ranks) {
  const RankResult& first = ranks.front();
  std::string text = ReplayText(ranks) + MeasurementsText(ranks);
  if (command.report.debugs) text += DebugText(first);
  if (command.request.profiles_memory) text += MemoryGrowthText(first);
  if (command.front == Front::kEtReplay) text += ParamReplayText(ranks);
  if (command.front == Front::kEtReplay && command.report.calls_in_batch <= 0) return text;
  std::vector<Collective> calls;
  for (const ReplayedCall& call : first.times.calls) calls.push_back(call.collective);
  return text + HelloText(ranks) + MessageSizesText(calls) +
         CommPerformanceText(first, command.report.calls_in_batch) + '\n';
}

Status WriteOutputs(const ReplayCommand& command, const std::vector<RankResult>& ranks,
                    const Findings& findings) {
  const ReplayOutputs& report = command.report;
  std::vector<std::pair<fs::path, std::string>> files;
  if (report.json) files.emplace_back(*report.json, MeasurementsJson(ranks, findings));
  if (const auto& profile = command.request.profile) {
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
    if (!report.folder || rank.times.calls.empty() ||
        std::ranges::none_of(report.output_ranks, holds_rank)) {
      continue;
    }
    const fs::path folder = *report.folder / "replayed_trace";
    if (Status made = MakeWritableFolder(folder); !made.ok()) return made;
    const fs::path file = folder / fmt::format("replayedCommsPerf.rank-{}.json", rank.rank);
    if (Status written = WriteAtomically(file, ReplayedCommsJson(rank)); !written.ok()) {
      return written;
    }
  }
  return Ok();
}

}  // namespace et
