#include "et/cost/figure_versions.h"

#include <algorithm>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace et {
namespace {

bool HasRevisedPlan(const JobAnalysis& /*job*/, std::span<const RankProfile> profiles) {
  return std::ranges::any_of(profiles, &RankProfile::has_revised_steps);
}

bool HasRevisedFlops(const JobAnalysis& job, std::span<const RankProfile> profiles) {
  return HasRevisedPlan(job, profiles) ||
         std::ranges::any_of(profiles, &RankProfile::has_sparse_products);
}

bool HasRevisedMemory(const JobAnalysis& job, std::span<const RankProfile> profiles) {
  return HasRevisedPlan(job, profiles) ||
         std::ranges::any_of(profiles, &RankProfile::has_revised_sizes);
}

// Among the groups that fit, the likeliest is now chosen by what a call is for.
bool HasRevisedCalls(const JobAnalysis& job, std::span<const RankProfile> profiles) {
  const auto has_guess = [](const std::vector<Assignment>& calls) {
    return std::ranges::find(calls, Source::kAmbiguous, &Assignment::source) != calls.end();
  };
  return std::ranges::any_of(profiles, &RankProfile::has_revised_calls) ||
         (job.match && std::ranges::any_of(job.match->ranks, has_guess));
}

bool HasRevisedWork(const JobAnalysis& job, std::span<const RankProfile> profiles) {
  return HasRevisedPlan(job, profiles) || HasRevisedCalls(job, profiles) ||
         std::ranges::any_of(profiles, &RankProfile::has_revised_data);
}

}  // namespace

std::span<const FigureRevision> FigureRevisions() {
  static const std::vector<FigureRevision> kRevisions = {
      {"flops", 2, HasRevisedFlops},        {"operators", 2, HasRevisedPlan},
      {"peak_memory", 2, HasRevisedMemory}, {"time", 2, HasRevisedWork},
      {"bytes_sent", 2, HasRevisedCalls},   {"collectives", 2, HasRevisedCalls},
  };
  return kRevisions;
}

FigureVersions FirstVersions() {
  FigureVersions versions;
  for (const std::string_view figure : kFigures) {
    if (figure != "cost" && figure != "host_reads") versions.emplace(figure, FigureVersion());
  }
  return versions;
}

FigureVersions VersionsOf(const JobAnalysis& job, std::span<const RankProfile> profiles,
                          std::span<const FigureRevision> revisions) {
  FigureVersions versions;
  for (const std::string_view figure : kFigures) versions.emplace(figure, FigureVersion());
  for (const FigureRevision& revision : revisions) {
    FigureVersion& version = versions.at(std::string(revision.figure));
    version.newest = std::max(version.newest, revision.version);
    if (revision.affects == nullptr || revision.affects(job, profiles)) {
      version.oldest = std::max(version.oldest, revision.version);
    }
  }
  return versions;
}

}  // namespace et
