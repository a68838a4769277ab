#include "et/cost/figure_versions.h"

#include <algorithm>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace et {

std::span<const FigureRevision> FigureRevisions() {
  static const std::vector<FigureRevision> kRevisions = {};
  return kRevisions;
}

FigureVersions FirstVersions() {
  FigureVersions versions;
  for (const std::string_view figure : kFigures) versions.emplace(figure, FigureVersion());
  return versions;
}

FigureVersions VersionsOf(const JobAnalysis& job, std::span<const RankProfile> profiles,
                          std::span<const FigureRevision> revisions) {
  FigureVersions versions = FirstVersions();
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
